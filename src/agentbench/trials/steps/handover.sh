# shellcheck shell=sh
# Gives one user's files to another. Arguments: UID NEW_UID:NEW_GID PATH...
# Other users' files are left alone, because the agent may have put a link on the way to a path.
before=$1
owner=$2
shift 2
for path; do
  [ -e "$path" ] || continue
  # BusyBox's chown has no --from, and some images that have GNU's have no find.
  if command -v find >/dev/null; then
    find "$path" -user "$before" -exec chown -h -- "$owner" {} + || exit
  else
    chown -Rh --from="$before" -- "$owner" "$path" || exit
  fi
done
