-- Every operation on the shared state. Redis runs a script atomically.
--
-- ARGV is the server's run id and a request in JSON. The reply is the stored format, the epoch,
-- the number of revocations and a list of strings.

local meta, spent = KEYS[1], KEYS[2]
local tables = { revocations = KEYS[3], quarantines = KEYS[4], flows = KEYS[5] }
local run, request = ARGV[1], cjson.decode(ARGV[2])

local format, known_run, since, epoch =
  unpack(redis.call('HMGET', meta, 'format', 'run', 'since', 'epoch'))
if format and tonumber(format) ~= request.format then
  return { tonumber(format) or 0, '', 0, {} }
end

-- Another run id means a restart or a failover, and either may have lost the latest writes.
-- The member `intact` shows that the spent ids were not evicted or deleted.
if known_run ~= run or not redis.call('ZSCORE', spent, 'intact') then
  local time = redis.call('TIME')
  local is_new = request.declared_new and redis.call('EXISTS', unpack(KEYS)) == 0
  since = is_new and 0 or math.max(tonumber(time[1]), request.now or 0, tonumber(since) or 0) + 1
  epoch = run .. ':' .. time[1] .. ':' .. time[2]
  redis.call('HSET', meta, 'format', request.format, 'run', run, 'since', since, 'epoch', epoch)
  redis.call('ZADD', spent, '+inf', 'intact')
end

local function purge_mark(expires)
  local field = 'purged:' .. math.floor(expires / request.purge_span)
  return tonumber(redis.call('HGET', meta, field)) or -1, field
end

local function purge()
  local old = redis.call(
    'ZRANGEBYSCORE', spent, '-inf', request.now, 'WITHSCORES', 'LIMIT', 0, request.purge_batch)
  for i = 1, #old, 2 do
    local expires = tonumber(old[i + 1])
    local mark, field = purge_mark(expires)
    if mark < expires then redis.call('HSET', meta, field, expires) end
    redis.call('ZREM', spent, old[i])
  end
end

local function spend(id, valid_from, expires)
  if expires <= request.now then return 'expired' end
  -- Redis checks its memory limit only at a script's first write, so the one that grows goes first.
  local is_new = redis.call('ZADD', spent, 'NX', expires, 'id:' .. id) == 1
  purge()
  if not is_new then return 'replayed' end
  if valid_from < tonumber(since) or expires <= purge_mark(expires) then return 'forgotten' end
  return 'fresh'
end

local operations = {}

function operations.check(out)
  for _, read in ipairs(request.reads) do
    out[#out + 1] = redis.call('HGET', tables[read[1]], read[2]) or ''
  end
  for _, single_use in ipairs(request.spends) do
    out[#out + 1] = spend(unpack(single_use))
  end
end

-- These list the fields that they changed.

function operations.add(out)
  for _, entry in ipairs(request.entries) do
    if redis.call('HSETNX', tables[request.table], unpack(entry)) == 1 then
      out[#out + 1] = entry[1]
    end
  end
end

function operations.remove(out)
  if redis.call('HDEL', tables[request.table], request.field) == 1 then out[1] = request.field end
end

function operations.raise(out)
  local old = redis.call('HGET', tables.flows, request.field)
  -- A stored label is a JSON array that starts with its level.
  if not old or cjson.decode(old)[1] < request.level then
    redis.call('HSET', tables.flows, request.field, request.record)
    out[1] = request.field
  end
end

function operations.list()
  return redis.call('HVALS', tables[request.table])
end

local out = {}
out = operations[request.operation](out) or out
return { request.format, epoch, redis.call('HLEN', tables.revocations), out }
