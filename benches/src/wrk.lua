-- Sends random request bodies, each with a random device, and prints what came back as JSON.
-- Arguments: a file of bodies that follow the device, a file of device IDs, a seed, the pipeline depth, and the
-- bids in a reply. With bids, the requests are OpenRTB, and a reply with another number of them is an error.
-- With a sixth, both files are protobuf in hex.
-- With no devices, the first file has paths, and each is fetched in turn.
local paths, fetched = {}, 0
local heads, tails, devices, depth = {}, {}, {}, 1
local threads, bids = {}, 0
wrong = 0

function setup(thread)
  threads[#threads + 1] = thread
end

function response(_, _, body)
  local found, at = -1, 0
  while at do found, at = found + 1, body:find('"impid"', at + 1, true) end
  if found ~= bids then wrong = wrong + 1 end
end

local function unhex(text)
  return (text:gsub("..", function(pair) return string.char(tonumber(pair, 16)) end))
end

function init(args)
  bids = tonumber(args[5])
  -- Without this function, wrk does not keep the replies.
  if bids == 0 then response = nil end
  for id in io.lines(args[2]) do devices[#devices + 1] = args[6] and unhex(id) or id end
  if #devices == 0 then
    for path in io.lines(args[1]) do paths[#paths + 1] = "GET " .. path .. " HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n" end
    return
  end
  local path, opening = "/v1/ads", '{"device": {"id": "'
  local kind = args[6] and "x-protobuf" or "json"
  if args[6] then opening = "" end
  if bids > 0 then
    path = "/openrtb2/auction"
    opening = '{"device": {"ip": "203.0.113.7", "ua": "Mozilla/5.0 (iPhone; CPU iPhone OS 17_5)", "ifa": "'
  end
  for rest in io.lines(args[1]) do
    local tail = args[6] and unhex(rest) or '"}, ' .. rest
    tails[#tails + 1] = tail
    heads[#heads + 1] = "POST " .. path .. " HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/" .. kind
      .. "\r\nContent-Length: " .. (#opening + #devices[1] + #tail) .. "\r\n\r\n" .. opening
  end
  math.randomseed(tonumber(args[3]))
  depth = tonumber(args[4])
end

local function one()
  local at = math.random(#tails)
  return heads[at] .. devices[math.random(#devices)] .. tails[at]
end

function request()
  if #paths > 0 then
    fetched = fetched % #paths + 1
    return paths[fetched]
  end
  if depth == 1 then return one() end
  local batch = {}
  for at = 1, depth do batch[at] = one() end
  return table.concat(batch)
end

function done(summary)
  local errors = summary.errors
  for _, thread in ipairs(threads) do errors.status = errors.status + thread:get("wrong") end
  io.write(string.format('{"requests": %d, "bytes": %d, "micros": %d, "errors": %d}\n', summary.requests, summary.bytes,
    summary.duration, errors.connect + errors.read + errors.write + errors.status + errors.timeout))
end
