-- Restarts the TTL of the lock KEYS[1] at ARGV[2] milliseconds, if ARGV[1] owns it. Answers whether so.
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end

-- SET comes first, because a user's ACL need not allow PEXPIRE. But only PEXPIRE works at maxmemory.
local reply = redis.pcall('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
if not reply.err then return 1 end
if not string.find(reply.err, '^OOM') then return reply end
return redis.call('PEXPIRE', KEYS[1], ARGV[2])
