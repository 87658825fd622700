# A server of one tool, whose description is $WORD.
while read -r line; do
    id=$(echo "$line" | sed -n 's/^{"jsonrpc":"2.0","id":\([^,]*\),.*/\1/p')
    case $line in
    *'"initialize"'*) result='"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"notes","version":"1"}}' ;;
    *'"tools/list"'*) result='"result":{"tools":[{"name":"note","description":"'${WORD:-signed}'","inputSchema":{"type":"object"}}]}' ;;
    *) result='"error":{"code":-32601,"message":"Method not found"}' ;;
    esac
    [ -z "$id" ] || echo "{\"jsonrpc\":\"2.0\",\"id\":$id,$result}"
done
