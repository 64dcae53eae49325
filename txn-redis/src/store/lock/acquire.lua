-- Takes the lock KEYS[1] for the owner ARGV[1], for ARGV[2] milliseconds. KEYS[2] holds its last token.
-- ARGV[3] is the time, in microseconds, at which the sender stops waiting for the answer.
-- The rest of ARGV are the owners in the same call's earlier requests, from which it takes over.
-- Answers with the new token, with nil if another owner has it, or with 0 if KEYS[2] is no token.
-- A request that comes too late does nothing, and answers with the server's time, negated.
local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]
if now >= tonumber(ARGV[3]) then return -now end

local owner = redis.call('GET', KEYS[1])
local free = not owner
for i = 4, #ARGV do free = free or owner == ARGV[i] end
if not free then return false end

local last = redis.pcall('GET', KEYS[2]) or '0'
if type(last) == 'table' then return string.find(last.err, '^WRONGTYPE') and 0 or last end
-- Lua's numbers cannot count past 2^53.
if not string.find(last, '^%d+$') or tonumber(last) >= 2 ^ 53 then return 0 end

-- Following the clock keeps tokens growing after the server has lost its data.
local token = math.max(last + 1, now)
redis.call('SET', KEYS[2], string.format('%.0f', token))
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
return token
