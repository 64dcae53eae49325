-- Runs one transaction. program.rs says how it is encoded.
local KEYS, ARGV, call, byte = KEYS, ARGV, redis.call, string.byte
local code = cjson.decode(ARGV[1])

-- A script that fails keeps its writes, so all that can fail comes first.
local before = {}
for i = 1, #KEYS do
  local reply = redis.pcall(code[i + 1] == 1 and 'GET' or 'STRLEN', KEYS[i])
  if type(reply) == 'table' then
    return string.find(reply.err, '^WRONGTYPE') and i or reply
  end
  before[i] = reply
end
if code[1] == 1 and not (redis.acl_check_cmd('SET', KEYS[1], '') and redis.acl_check_cmd('DEL', KEYS[1])) then
  return redis.error_reply('NOPERM this user may not run both SET and DEL')
end

local at, last, out, n, after = #KEYS + 2, #code, {}, 0, {}
while at <= last do
  local op, key, a, b = code[at], code[at + 1], code[at + 2], code[at + 3]
  at = at + 4
  if op < 16 then
    local stored, given, order = before[key], ARGV[a], 2
    if not stored then
      order = 8
    elseif given and stored ~= given then
      order = 1
      if (op % 2 == 1) ~= (op % 8 >= 4) then
        -- The test tells less from greater, and Lua's own `<` follows the server's locale.
        local i = 1
        while byte(stored, i) == byte(given, i) do i = i + 1 end
        if (byte(stored, i) or -1) > (byte(given, i) or -1) then order = 4 end
      end
    end
    if op % (2 * order) >= order then at = at + b end
  elseif op == 16 then
    n = n + 1
    out[n] = a
  elseif op == 17 then
    at = at + b
  elseif op == 18 then
    n = n + 1
    out[n] = after[key]
    if out[n] == nil then out[n] = before[key] end
  elseif op == 19 then
    call('DEL', KEYS[key])
    after[key] = false
  else
    if op == 20 then
      call('SET', KEYS[key], ARGV[a])
    elseif op == 21 then
      call('SET', KEYS[key], ARGV[a], 'KEEPTTL')
    else
      call('SET', KEYS[key], ARGV[a], 'PX', ARGV[b])
    end
    after[key] = ARGV[a]
  end
end
return out
