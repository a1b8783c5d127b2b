# shellcheck shell=sh
# An MCP server with two pages of tools. It adds each line that it reads to the file `log`. Given an
# argument, it speaks only the version of the protocol that has no `initialize`.

send() { printf '{"jsonrpc":"2.0",%s}\n' "$1"; }
respond() { send "\"id\":$id,\"result\":{\"resultType\":\"complete\",$1}"; }
tool() { printf '{"name":"%s","inputSchema":{"type":"object"%s}}' "$1" "$2"; }

about='"capabilities":{"tools":{"listChanged":true}},"serverInfo":{"name":"stand-in","version":"1"}'
uncached='"ttlMs":0,"cacheScope":"private"'
either=',"oneOf":[{"properties":{"id":{"type":"integer"}}},{"properties":{"id":{"type":"string"},"url":{}}}]'
more=

while read -r line; do
    printf '%s\n' "$line" >>../work/log
    id=$(printf '%s' "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
    case $1$line in
    new*'"initialize"'*) send "\"id\":$id,\"error\":{\"code\":-32601,\"message\":\"Method not found\"}" ;;
    *'"initialize"'*) respond "\"protocolVersion\":\"2025-11-25\",$about" ;;
    *'"server/discover"'*) respond "\"supportedVersions\":[\"2026-07-28\"],$uncached,$about" ;;
    *'"cursor":"2"'*) respond "\"tools\":[$(tool find "$either"),$(tool grow)$more],$uncached" ;;
    *'"tools/list"'*) respond "\"tools\":[$(tool hang)],\"nextCursor\":\"2\",$uncached" ;;
    *'"grow"'*)
        more=,$(tool grown)
        send '"method":"notifications/tools/list_changed"'
        respond '"content":[]'
        ;;
    esac
done
