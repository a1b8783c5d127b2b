-- The calls that are not part of a round. The first argument names one.

local calls = {}

function calls.subscriptions()
  local version = call('HGET', STATE, 'topics') or ''
  return version ~= text() and { version, call('HGETALL', TOPICS) }
end

-- `edit` gets the address's patterns as a set, and the ones that were passed as a list.
local function edit_patterns(edit)
  local address, version = text(), text()
  local before, patterns, lines = call('HGET', TOPICS, address) or '', {}, {}
  for pattern in before:gmatch('[^\n]+') do patterns[pattern] = true end
  for pattern in pairs(edit(patterns, { unpack(ARGV, at + 1) })) do lines[#lines + 1] = pattern end
  local after = table.concat(lines, '\n')
  -- An edit only adds or only removes, so the same length means no change.
  if #after == #before then return end
  if after == '' then call('HDEL', TOPICS, address) else call('HSET', TOPICS, address, after) end
  call('HSET', STATE, 'topics', version)
end

function calls.subscribe()
  edit_patterns(function(patterns, passed)
    for _, pattern in ipairs(passed) do patterns[pattern] = true end
    return patterns
  end)
end

function calls.unsubscribe()
  edit_patterns(function(patterns, passed)
    for _, pattern in ipairs(passed) do patterns[pattern] = nil end
    return #passed > 0 and patterns or {}
  end)
end

function calls.mailboxes()
  local rows = {}
  for index, address in ipairs(call('ZRANGE', ADDRESSES, '(' .. text(), '+', 'BYLEX', 'LIMIT', 0, text())) do
    local key = MAILBOX .. address
    local pending = redis.pcall('XPENDING', key, GROUP)[1] or 0
    rows[index] = { address, call('XLEN', key), pending, call('XLEN', DEAD .. address) }
  end
  return { call('HGET', STATE, 'vanished') or 0, rows }
end

function calls.dead_letters()
  local key, after, limit, bytes_left = DEAD .. text(), text(), number(), number()
  local rows = {}
  while #rows < limit and bytes_left > 0 do
    local entry = call('XRANGE', key, '(' .. after, '+', 'COUNT', 1)[1]
    if not entry then break end
    local fields = entry[2]
    after, bytes_left = entry[1], bytes_left - #fields[2]
    rows[#rows + 1] = { after, fields[2], fields[4], fields[6], fields[8] }
  end
  return rows
end

function calls.clear_dead_letters()
  local address, replay, record, mark, window = text(), text() == '1', REPLY .. text(), text(), text()
  local earlier = call('GET', record)
  if earlier then return { earlier:match('(%x+) (%d+)') } end
  local dead, mailbox, count = DEAD .. address, MAILBOX .. address, 0
  for index = at + 1, #ARGV do
    local entry = replay and call('XRANGE', dead, ARGV[index], ARGV[index])[1]
    if entry then
      call('XADD', mailbox, '*', 'm', entry[2][2])
      keep(mailbox, address)
      note_size(address, #entry[2][2])
    end
    count = count + call('XDEL', dead, ARGV[index])
  end
  tidy(address)
  call('SET', record, mark .. ' ' .. count, 'PX', window)
  return { mark, count }
end

function calls.delete_mailboxes()
  local prefix, version = text(), text()
  for _, address in ipairs(call('ZRANGE', ADDRESSES, '[' .. prefix, '(' .. prefix .. '\255', 'BYLEX')) do
    local mailbox = MAILBOX .. address
    -- The group goes too, or its pending entries would count as vanished.
    redis.pcall('XGROUP', 'DESTROY', mailbox, GROUP)
    call('XTRIM', mailbox, 'MAXLEN', 0)
    call('XTRIM', DEAD .. address, 'MAXLEN', 0)
    tidy(address)
  end
  for _, address in ipairs(call('HKEYS', TOPICS)) do
    if address:sub(1, #prefix) == prefix then
      call('HDEL', TOPICS, address)
      call('HSET', STATE, 'topics', version)
    end
  end
end

return calls[text()]()
