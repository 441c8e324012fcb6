"""A registry that serves one image, `missing:latest`, and prints each request. Run as a script."""

import hashlib
import http.server
import json
import platform
import sys
from pathlib import Path

PREFIX = "application/vnd.docker."
layer = Path("/tmp/layer.tar").read_bytes()
blobs = {}


def describe(kind, data):
    digest = "sha256:" + hashlib.sha256(data).hexdigest()
    blobs[digest] = data
    return {"mediaType": PREFIX + kind, "size": len(data), "digest": digest}


layers = [describe("image.rootfs.diff.tar", layer)]
config = {
    "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
    "os": "linux",
    "config": {},
    "rootfs": {"type": "layers", "diff_ids": [layers[0]["digest"]]},
}
manifest = {
    "schemaVersion": 2,
    "mediaType": PREFIX + "distribution.manifest.v2+json",
    "config": describe("container.image.v1+json", json.dumps(config).encode()),
    "layers": layers,
}
latest = describe("distribution.manifest.v2+json", json.dumps(manifest).encode())["digest"]


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path.rpartition("/")[2]
        digest = latest if name == "latest" else name
        body = blobs.get(digest, b"{}")
        known = self.path == "/v2/" or (self.path.startswith("/v2/missing/") and digest in blobs)
        if not known:
            body = b'{"errors": [{"code": "MANIFEST_UNKNOWN", "message": "no such tag"}]}'
        self.send_response(200 if known else 404)
        self.send_header("Content-Type", manifest["mediaType"] if known else "application/json")
        self.send_header("Docker-Content-Digest", digest)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET


server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, file=sys.stderr, flush=True)
server.serve_forever()
