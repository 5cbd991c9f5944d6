#!/bin/sh
# Answers the password prompt of one ssh process, once, from a FIFO. A jump host's ssh inherits this program, and must
# not be given the password. Nor is any other question answered, such as whether to trust a host key.
[ "$PPID" = "$REEVE_SSH_PID" ] || exit 1
case $1 in
*passphrase* | *yes/no*) exit 1 ;;
*[Pp]assword*) ;;
*) exit 1 ;;
esac
IFS= read -r password <"$REEVE_SSH_FIFO"
# An empty line is left behind, so that a second prompt does not wait for ever.
echo >"$REEVE_SSH_FIFO"
[ -n "$password" ] && printf '%s\n' "$password"
