-- Wraps a message body as kombu's Redis transport does.
local envelope = {}

function envelope.encode(body, headers, properties)
  return cjson.encode({
    body = body,
    headers = headers,
    properties = properties,
    ['content-type'] = 'application/json',
    ['content-encoding'] = 'utf-8',
  })
end

-- Returns nil for a message that is not in this format.
function envelope.headers_of(message)
  local readable, headers = pcall(function()
    return cjson.decode(message).headers
  end)
  return readable and type(headers) == 'table' and headers or nil
end

return envelope
