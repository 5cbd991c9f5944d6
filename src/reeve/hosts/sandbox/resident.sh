# The first process of a container that holds one program, "$@". Standard input is the lifeline: it brings the
# program's variables and then nothing, and closes when Reeve is done or dead. The container ends when this does.
variables=()
while IFS= read -r -d '' variable && [[ $variable ]]; do variables+=("$variable"); done

set -m # so that the program has a process group, and does not ignore SIGINT
(
    for variable in "${variables[@]}"; do export "$variable"; done
    exec "$@"
) </dev/null &
program=$!
set +m

is_running() { kill -0 "$program" 2>/dev/null; }

while is_running; do
    read -r -t 0.1 _
    (($? == 1)) && break
done
if is_running; then
    kill -INT -- "-$program"
    for _ in {1..100}; do is_running && sleep 0.05; done 2>/dev/null
    exit 0
fi
wait "$program"
