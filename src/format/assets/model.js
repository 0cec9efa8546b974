// The data that html.c writes, and the sums that a choice of events, threads and time leads to.
"use strict";
const data = JSON.parse(document.getElementById("data").textContent);

// A cell is eight numbers in a row.
const WHAT = 0, EVENT = 1, THREAD = 2, FIRST = 3, LAST = 4, WEIGHT = 5, NOTE = 6, MERGED = 7;
const CELL = 8;
const nodeCount = data.nodes.length / 2;
const parentOf = node => data.nodes[2 * node];
const labelOf = node => data.nodes[2 * node + 1];
const isEventNode = node => parentOf(node) === 0;
// Of enum label_kind. The kinds from STATE on follow a wait's stack, and are no part of it.
const GROUP = 0, USER = 1, KERNEL = 2, JIT = 3, STATE = 5, WAKER = 6, WAKER_FRAME = 7;
const isFunction = label => data.kinds[label] !== GROUP && data.kinds[label] < STATE;

// `range` is the first and the last bucket of time.
const choice = { events: [], hiddenThreads: new Set(), range: null };

function forEachCell(cells, visit) {
  const isChosen = [];
  for (const event of choice.events) isChosen[event.index] = true;
  for (let at = 0; at < cells.length; at += CELL)
    if (isChosen[cells[at + EVENT]]) visit(at);
}

// A large profile has the light cells of its stacks merged, and each thread's activity beside them.
const hasMergedCells = data.activity.length > 0;
const activityCells = hasMergedCells ? data.activity : data.stacks;

function spread(buckets, cells, at) {
  const first = cells[at + FIRST], last = cells[at + LAST];
  for (let bucket = first; bucket <= last; bucket++)
    buckets[bucket] += cells[at + WEIGHT] / (last - first + 1);
}

// For each event and thread, its weight up to and including each bucket.
const activityUpTo = [];
for (let at = 0; at < data.activity.length; at += CELL) {
  const ofEvent = activityUpTo[data.activity[at + EVENT]] ??= [];
  spread(ofEvent[data.activity[at + THREAD]] ??= new Float64Array(data.buckets), data.activity, at);
}
for (const sums of activityUpTo.flat())
  for (let bucket = 1; bucket < sums.length; bucket++) sums[bucket] += sums[bucket - 1];

// A wait can span buckets, and counts by the part that is in the range. A merged cell counts by the
// part of its thread's activity that is.
function chosenWeight(cells, at) {
  if (choice.hiddenThreads.has(cells[at + THREAD])) return 0;
  if (!choice.range) return cells[at + WEIGHT];
  const first = cells[at + FIRST], last = cells[at + LAST];
  const from = Math.max(first, choice.range[0]), to = Math.min(last, choice.range[1]);
  if (from > to) return 0;
  if (!cells[at + MERGED]) return cells[at + WEIGHT] * (to - from + 1) / (last - first + 1);
  const sums = activityUpTo[cells[at + EVENT]][cells[at + THREAD]];
  const between = (start, end) => sums[end] - (sums[start - 1] ?? 0);
  return cells[at + WEIGHT] * between(from, to) / (between(first, last) || 1);
}

function sumStacks() {
  const self = new Float64Array(nodeCount);
  forEachCell(data.stacks, at => self[data.stacks[at + WHAT]] += chosenWeight(data.stacks, at));
  const total = self.slice();
  for (let node = nodeCount - 1; node > 0; node--) total[parentOf(node)] += total[node];
  return { self, total };
}

// Threads, busiest first, each with its weight in every bucket.
function sumThreads() {
  const threads = new Map(), cells = activityCells;
  forEachCell(cells, at => {
    const label = cells[at + THREAD];
    if (!threads.has(label))
      threads.set(label, { label, weight: 0, buckets: new Float32Array(data.buckets) });
    const thread = threads.get(label);
    thread.weight += cells[at + WEIGHT];
    spread(thread.buckets, cells, at);
  });
  return [...threads.values()].sort((a, b) => b.weight - a.weight);
}

const firstChild = new Int32Array(nodeCount), sibling = new Int32Array(nodeCount);
for (let node = nodeCount - 1; node > 0; node--) {
  sibling[node] = firstChild[parentOf(node)];
  firstChild[parentOf(node)] = node;
}

// Calls `enter` for each node that has weight, parents first, and `leave` after its subtree.
function walk(sums, enter, leave) {
  for (let node = firstChild[0]; node;) {
    if (sums.total[node]) enter(node);
    if (sums.total[node] && firstChild[node]) {
      node = firstChild[node];
      continue;
    }
    for (; node; node = parentOf(node)) {
      if (sums.total[node]) leave(node);
      if (sibling[node]) break;
    }
    node = sibling[node];
  }
}

// Each node's own weight, where a state has that of the wakers beyond it.
function selfWithoutWakers(sums) {
  const self = sums.self.slice();
  for (let node = nodeCount - 1; node > 0; node--) {
    if (data.kinds[labelOf(node)] < WAKER) continue;
    self[parentOf(node)] += self[node];
    self[node] = 0;
  }
  return self;
}

// Every wait ends in the scheduler, so as in a table it belongs to the caller of the kernel.
function sleeperOf(stateNode) {
  let node = parentOf(stateNode);
  while (data.kinds[labelOf(node)] === KERNEL) node = parentOf(node);
  return [USER, JIT].includes(data.kinds[labelOf(node)]) ? node : parentOf(stateNode);
}

// A recursive function's total counts each sample once.
function sumFunctions(sums) {
  const own = selfWithoutWakers(sums);
  const self = new Float64Array(data.names.length), total = self.slice();
  const depth = new Int32Array(data.names.length);
  walk(sums, node => {
    const owner = data.kinds[labelOf(node)] === STATE ? sleeperOf(node) : node;
    self[labelOf(owner)] += own[node];
    if (!depth[labelOf(node)]++) total[labelOf(node)] += sums.total[node];
  }, node => depth[labelOf(node)]--);
  return { self, total };
}

function sumMatches(sums, isMatch) {
  let depth = 0, matched = 0;
  walk(sums, node => {
    if (isMatch[labelOf(node)] && !depth++) matched += sums.total[node];
  }, node => depth -= isMatch[labelOf(node)]);
  return matched;
}

function formatAmount(weight) {
  if (!choice.events[0]?.isTime) return Math.round(weight).toLocaleString("en");
  if (choice.events[0].isCall && weight < 1e6) return (weight / 1e3).toFixed(1) + " us";
  return weight < 1e9 ? (weight / 1e6).toFixed(1) + " ms" : (weight / 1e9).toFixed(2) + " s";
}

const formatShare = (part, whole) => (whole ? 100 * part / whole : 0).toFixed(1) + "%";
