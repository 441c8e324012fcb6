# shellcheck shell=sh
# Prints a stamp and a path for each entry of a folder. Argument: FOLDER
# A folder's stamp is its mode. Another entry has one only if it is still the image's: it is on the
# overlay, and has not changed since the engine made /dev/fd, just before the container's start.
# This needs GNU find.
exec find "$1" \
  -type d -printf 'd%m %P\0' -o \
  ! -cnewer /dev/fd -fstype overlay -printf 'f%i:%C@ %P\0' -o \
  -printf '- %P\0'
