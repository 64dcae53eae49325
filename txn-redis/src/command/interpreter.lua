-- Runs one transaction. program.rs says how it is encoded.
-- The names in capitals come from opcodes.rs, which puts their numbers in before the script is sent.
-- Lua 5.1 has no bit operators, so `x % (2 * BIT) >= BIT` asks whether x has that bit.
local KEYS, ARGV, call, byte, unpack = KEYS, ARGV, redis.pcall, string.byte, struct.unpack
local code, keys = ARGV[1], #KEYS

-- A script that fails keeps its writes, so all that can fail comes first.
local before = {false, false, false, false} -- Room that would be dearer to grow into.
for i = 1, keys do
  local use = byte(code, i)
  local reply = call(use % (2 * NEEDS_VALUE) >= NEEDS_VALUE and 'GET' or 'STRLEN', KEYS[i])
  if reply and type(reply) == 'table' then
    return string.find(reply.err, '^WRONGTYPE') and i or reply
  end
  before[i] = reply
  if use > NEEDS_VALUE and (use % (2 * CHECK_PUT) >= CHECK_PUT and not redis.acl_check_cmd('SET', KEYS[i], '')
      or use >= CHECK_DELETE and not redis.acl_check_cmd('DEL', KEYS[i])) then
    return redis.error_reply('NOPERM this user may not run one of the SETs and DELs of this transaction')
  end
end
call = redis.call

-- While a slot migrates, a cluster fails any call on a missing key, even one that this script has
-- deleted. So from here on no key is read, and none is written twice.
local written = {}
local at, last, out, n = keys + 1, #code, {nil}, 0
while at <= last do
  local op, key, a, jump
  op, key, a, jump, at = unpack('<BIII', code, at)
  if op <= ANY then
    local stored, given, order = before[key], ARGV[a], EQUAL
    if not stored then
      order = MISSING
    elseif given and stored ~= given then
      order = LESS
      if (op % (2 * LESS) >= LESS) ~= (op % (2 * GREATER) >= GREATER) then
        -- The test tells less from greater, and Lua's own `<` follows the server's locale.
        local i = 1
        while byte(stored, i) == byte(given, i) do i = i + 1 end
        if (byte(stored, i) or -1) > (byte(given, i) or -1) then order = GREATER end
      end
    end
    if op % (2 * order) < order then jump = 0 end
  elseif op == MARK then
    n = n + 1
    out[n] = a
  elseif op == READ then
    n = n + 1
    if written[key] == nil then out[n] = before[key] else out[n] = written[key] end
  elseif op == DELETE then
    if written[key] == nil then call('DEL', KEYS[key]) end
    written[key] = false
  elseif op >= PUT then
    if op == PUT then
      call('SET', KEYS[key], ARGV[a])
    elseif op == PUT_KEEP_TTL then
      call('SET', KEYS[key], ARGV[a], 'KEEPTTL')
    else
      call('SET', KEYS[key], ARGV[a], 'PX', ARGV[a + 1])
    end
    written[key] = ARGV[a]
  end
  at = at + jump
end
return out
