"""Headless Chromium that can reach no host."""

import os
import shutil
from contextlib import asynccontextmanager, nullcontext

from playwright.async_api import async_playwright

from support import unavailable
from support.network import own_network

_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


@asynccontextmanager
async def chromium():
    program = shutil.which("chromium") or unavailable("chromium is not on PATH")
    is_root = os.geteuid() == 0
    with own_network() if is_root else nullcontext():
        playwright = await async_playwright().start()
    try:
        options = {"executable_path": program, "args": _FLAGS, "chromium_sandbox": not is_root}
        async with await playwright.chromium.launch(**options) as browser:
            yield browser
    finally:
        await playwright.stop()


@asynccontextmanager
async def visiting(browser, file, fragment="", **options):
    """A page that shows `file`. An error in it, or a request for anything else, is a failure."""
    faults = []
    async with await browser.new_context(**options) as context:
        page = await context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda sent: sent.url == file.as_uri() or faults.append(sent.url))
        await page.goto(file.as_uri() + fragment)
        yield page
    assert not faults
