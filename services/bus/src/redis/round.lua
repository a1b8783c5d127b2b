-- One round. `round.rs` writes its arguments in the order in which they are read here.
--
-- Appends come first because Redis enforces `maxmemory` only on a script's first write.

local now, lease, window, capacity = text(), text(), number(), number()
local previous, current = number(), number()
local bytes_left, sweep = number(), text() == '1'

local refusals, appended, vanished = {}, 0, 0
-- The mailboxes and replies that another replica may be waiting for.
local unread, unclaimed = {}, {}

local function generation(start)
  return SEEN .. string.format('%d', start)
end

local function refuse(index, address)
  refusals[#refusals + 1] = { appended + index - 1, address }
end

local function append_replies(key, count)
  for index = 1, count do
    if call('SET', REPLY .. key, ARGV[at + count + index], 'NX', 'PX', window) then
      unclaimed[key] = true
    else
      refuse(index, '')
    end
  end
end

local function append_messages(addresses, count)
  local ids, bodies = at, at + count
  local before = call('SMISMEMBER', generation(previous), unpack(ARGV, ids + 1, ids + count))
  local lately = call('SMISMEMBER', generation(current), unpack(ARGV, ids + 1, ids + count))
  local keys, depths, stored, is_stored = {}, {}, {}, {}
  for each, address in ipairs(addresses) do
    keys[each] = MAILBOX .. address
    depths[each] = call('XLEN', keys[each])
  end
  for index = 1, count do
    local id, body = ARGV[ids + index], ARGV[bodies + index]
    if before[index] == 1 or lately[index] == 1 or is_stored[id] then
      refuse(index, '')
    else
      local entered = #addresses == 0
      for each = 1, #addresses do
        local depth, address = depths[each], addresses[each]
        if depth >= capacity then
          refuse(index, address)
        else
          if depth == 0 then redis.pcall('XGROUP', 'CREATE', keys[each], GROUP, 0, 'MKSTREAM') end
          call('XADD', keys[each], '*', 'm', body)
          if depth == 0 then keep(keys[each], address) end
          if #body > SMALL then note_size(address, #body) end
          depths[each], unread[address], entered = depth + 1, true, true
        end
      end
      if entered then stored[#stored + 1], is_stored[id] = id, true end
    end
  end
  if #stored > 0 then
    call('SADD', generation(current), unpack(stored))
    call('PEXPIRE', generation(current), 3 * window, 'NX')
  end
end

local function append()
  local kind, key, addresses = text(), nil, {}
  if kind == 'reply' then
    key = text()
  else
    for each = 1, number() do addresses[each] = text() end
  end
  local count = number()
  if key then append_replies(key, count) else append_messages(addresses, count) end
  at, appended = at + 2 * count, appended + count
end

local function turn_of(key, id)
  local pending = redis.pcall('XPENDING', key, GROUP, id, id, 1)
  return pending[1] and pending[1][4]
end

local function change(address, key)
  local id, turn, kind, first, second = text(), number(), text(), text(), text()
  if turn_of(key, id) ~= turn then return end
  local entry = call('XRANGE', key, id, id)[1]
  if entry and kind == 'hold' then
    call('XCLAIM', key, GROUP, CONSUMER, 0, id, 'RETRYCOUNT', first, 'IDLE', second, 'JUSTID')
    return
  end
  call('XACK', key, GROUP, id)
  if not entry then
    vanished = vanished + 1
    return
  end
  call('XADD', DEAD .. address, '*', 'm', entry[2][2], 'attempts', first, 'reason', second, 'died', now)
  keep(DEAD .. address, address)
  call('XDEL', key, id)
end

local function settle()
  local address = text()
  local key = MAILBOX .. address
  for _ = 1, number() do
    local count = number()
    call('XACK', key, GROUP, unpack(ARGV, at + 1, at + count))
    call('XDEL', key, unpack(ARGV, at + 1, at + count))
    at = at + count
  end
  for _ = 1, number() do change(address, key) end
  tidy(address)
end

local NOTHING, NEW, DUE_AND_NEW = 0, 1, 2

-- Returns what may be left, and then each entry's id, turn and body.
local function take()
  local address, count, due_too = text(), number(), text() == '1'
  local key, taken = MAILBOX .. address, { NOTHING }
  if call('EXISTS', key) == 0 then return taken end
  if bytes_left <= 0 then return { DUE_AND_NEW } end
  local largest = tonumber(call('HGET', LARGEST, address) or SMALL)
  count = math.min(count, math.ceil(bytes_left / largest))

  local function add(entries, turn)
    local last = #taken
    for index = 1, #entries do
      local id, body = entries[index][1], entries[index][2][2]
      taken[last + 1], taken[last + 2], taken[last + 3] = id, turn or turn_of(key, id), body
      last, bytes_left = last + 3, bytes_left - #body
    end
    count = count - #entries
  end

  local cursor = due_too and '0-0'
  while cursor and count > 0 do
    local page = with_group(key, 'XAUTOCLAIM', key, GROUP, CONSUMER, lease, cursor, 'COUNT', count)
    add(page[2])
    if #page[3] > 0 then
      vanished = vanished + #page[3]
      tidy(address)
    end
    cursor = page[1] ~= '0-0' and page[1]
  end
  if count > 0 then
    local read = with_group(key, 'XREADGROUP', 'GROUP', GROUP, CONSUMER, 'COUNT', count, 'STREAMS', key, '>')
    if read then add(read[1][2], 1) end
  end
  if count > 0 then unread[address] = nil else taken[1] = cursor and DUE_AND_NEW or NEW end
  return taken
end

local taken, replies = {}, {}
for _ = 1, number() do append() end
for _ = 1, number() do settle() end
for index = 1, number() do taken[index] = take() end
for index = 1, number() do
  local key = text()
  replies[index], unclaimed[key] = call('GET', REPLY .. key), nil
end

local news = {}
local function announce()
  if #news > 0 then call('XADD', NEWS, 'MAXLEN', '~', 256, '*', unpack(news)) end
  news = {}
end
for kind, names in pairs({ mailbox = unread, reply = unclaimed }) do
  for name in pairs(names) do
    news[#news + 1], news[#news + 2] = kind, name
    if #news >= 1000 then announce() end
  end
end
announce()

if vanished > 0 then call('HINCRBY', STATE, 'vanished', vanished) end
-- Left to expire, a large set would be freed while every client waits.
if sweep then call('UNLINK', generation(previous - window)) end
return { refusals, taken, replies, vanished }
