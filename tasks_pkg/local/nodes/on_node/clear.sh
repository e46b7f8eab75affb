# Deletes what `jobyard add` has put on an account: `sh clear.sh FOLDER`.
# Jobs' files that could not be uploaded stay, and so does whatever the user has added.
case $1 in /*.jobyard/?*) ;; *) echo "Its login does not run our command" >&2 && exit 1 ;; esac
cd "$1" 2>/dev/null || exit 0

# A worker has normally been stopped by now, but one that never reached the pool is still waiting.
is_worker() {
  tr '\0' ' ' 2>/dev/null <"/proc/$pid/cmdline" | grep -F "$1/install/builds/" | grep -q celery
}
pid=$(cat install/worker.pid 2>/dev/null)
if [ -n "$pid" ] && is_worker "$1"; then
  kill -KILL "$pid"
  while is_worker "$1"; do sleep 0.1; done
fi

find home/kept -depth -type d -empty -delete 2>/dev/null
for path in install home/code home/containers home/digests home/environments home/work; do
  [ -L "$path" ] || chmod -R u+rwX "$path" 2>/dev/null
  # On NFS, a file that a dying process has open cannot go at once.
  rm -rf "$path" 2>/dev/null || { sleep 2 && rm -rf "$path"; } || exit 1
done
rmdir home 2>/dev/null
cd / || exit 1
rmdir "$1" "${1%/*}" 2>/dev/null
[ ! -d "$1" ] || printf 'jobyard-fact: left=%s\n' "$1"
