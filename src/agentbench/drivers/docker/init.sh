# PID 1 of a container. It echoes each line of its input, after ending every other process if the
# line is "kill". At the end of input its owner is gone: it exits, and the container removes itself.
# A subshell does the reading, so that this shell is free to reap orphans.
while :; do
  (
    read -r line || exit 3
    [ "$line" = kill ] && exit 4
    echo "$line"
  )
  case $? in
    3) exit ;;
    4) kill -9 -1; echo kill ;;
  esac
done 2>/dev/null
