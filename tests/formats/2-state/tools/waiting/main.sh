cat "$1" >&2 || exit
while read -r line; do
    id=$(echo "$line" | sed -n 's/^{"jsonrpc":"2.0","id":\([^,]*\),.*/\1/p')
    case $line in
    *'"initialize"'*) result='"result":{"protocolVersion":"2025-06-18","capabilities":{},"serverInfo":{"name":"waiting","version":"1"}}' ;;
    *) result='"error":{"code":-32601,"message":"Method not found"}' ;;
    esac
    [ -z "$id" ] || echo "{\"jsonrpc\":\"2.0\",\"id\":$id,$result}"
done
