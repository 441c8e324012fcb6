# Starts an image's ENTRYPOINT in the background, with a command that idles. Arguments: ENTRYPOINT...
# Returns once it has got as far as that command, has ended, or has run for ten seconds: one that
# is itself a server never gets there.
reached=
trap 'reached=yes' USR1
"$@" /bin/sh -c "kill -USR1 $$; exec sleep 2147483647" </dev/null &
for _ in $(seq 200); do
  [ "$reached" ] && exit 0
  kill -0 $! 2>/dev/null || { wait $!; exit; }
  sleep 0.05
done
