-- The keys, and what every script shares. It is put in front of each of them.

local MAILBOX = 'threadle:mailbox:' -- ADDRESS: a stream of the messages not yet acknowledged
local DEAD = 'threadle:dead:' -- ADDRESS: a stream of its dead letters
local ADDRESSES = 'threadle:addresses' -- a sorted set of those that have either
local LARGEST = 'threadle:largest' -- a hash of their largest message, if that is over SMALL
local SEEN = 'threadle:seen:' -- GENERATION: a set of message ids
local REPLY = 'threadle:reply:' -- KEY: a reply, or the result of a call, until it expires
local TOPICS = 'threadle:topics' -- a hash of each address's patterns, one a line
local STATE = 'threadle:state' -- a hash with the topics' version, and a count of vanished entries
local NEWS = 'threadle:news' -- a short stream that wakes other replicas

-- The bus deals messages to consumers itself, so each mailbox has one group with one member. An
-- entry's turn is its delivery count, and it falls due when it has been idle for a whole lease.
local GROUP, CONSUMER = 'agents', 'bus'
local SMALL = 4096

local call, ARGV = redis.call, ARGV
local at = 0

local function text()
  at = at + 1
  return ARGV[at]
end

local function number()
  return tonumber(text())
end

-- Follows the first XADD to an empty stream.
local function keep(key, address)
  call('PERSIST', key)
  call('ZADD', ADDRESSES, 0, address)
end

local function note_size(address, bytes)
  if bytes > SMALL and bytes > tonumber(call('HGET', LARGEST, address) or 0) then
    call('HSET', LARGEST, address, bytes)
  end
end

-- An empty stream is not deleted at once, since a new one could repeat its last ids.
local function tidy(address)
  local mailbox, dead = MAILBOX .. address, DEAD .. address
  local depth, letters = call('XLEN', mailbox), call('XLEN', dead)
  if depth == 0 then
    call('PEXPIRE', mailbox, 5000, 'NX')
    call('HDEL', LARGEST, address)
  end
  if letters == 0 then call('PEXPIRE', dead, 5000, 'NX') end
  if depth + letters == 0 then call('ZREM', ADDRESSES, address) end
end

-- Runs a command that needs the mailbox's group, which a flush or a failover may have taken.
local function with_group(key, ...)
  local result = redis.pcall(...)
  if type(result) == 'table' and result.err then
    if not result.err:find('NOGROUP') then error(result) end
    call('XGROUP', 'CREATE', key, GROUP, 0)
    return call(...)
  end
  return result
end

