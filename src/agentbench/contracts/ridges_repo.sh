# Shows a task's working folder as the git repository /repo. Arguments: enter|leave WORKDIR
workdir=$2

if [ "$1" = leave ]; then
  [ -L "$workdir" ] && [ "$(readlink -- "$workdir")" = /repo ] || exit 0
  rm -- "$workdir" && mv -- /repo "$workdir" && ln -s -- "$workdir" /repo
  exit
fi

[ "$workdir" != / ] || { echo "a Ridges agent needs a working folder other than /" >&2; exit 1; }
for tool in python3 git; do
  command -v "$tool" >/dev/null || { echo "a Ridges agent needs $tool in the image" >&2; exit 1; }
done
set -e
if ! { [ -e .git ] && git rev-parse -q --verify HEAD >/dev/null; }; then
  git init -q --template= 2>/dev/null
  git add -A
  git -c user.name=baseline -c user.email=baseline@localhost -c commit.gpgsign=false \
    -c maintenance.auto=false -c gc.auto=0 commit -q --allow-empty --no-verify -m Baseline
fi
[ "$workdir" -ef /repo ] && exit

# /repo must be a real folder, for `find /repo`, and the task's own path must show the same files.
# Where the working folder cannot be moved, as a volume cannot, /repo is a copy.
cd /
if rmdir /repo 2>/dev/null || [ ! -e /repo ]; then
  if [ ! -L "$workdir" ] && ! grep -qF " $workdir " /proc/self/mounts; then
    mv -- "$workdir" /repo && ln -s /repo "$workdir"
    exit
  fi
fi
mkdir -p /repo
[ -z "$(ls -A /repo)" ] || { echo "/repo holds other files than the working folder" >&2; exit 1; }
cp -a -- "$workdir/." /repo
