// The controls, the thread list and the table, and what each change redraws.
const MAX_LISTED_THREADS = 500, MAX_LISTED_FUNCTIONS = 100;
let threads = [], sums, functions, sortKey = "self";

function eventChoices() {
  const choices = data.events.map(event => [event]), calls = data.events.filter(event => event.isCall);
  if (calls.length > 1) choices.splice(data.events.indexOf(calls[0]), 0, calls);
  const waiting = data.events.find(event => event.isOffCpu);
  const running = data.events.find(event =>
    event.isTime && !event.isOffCpu && !event.isCall && !event.isMemory);
  return waiting && running ? [...choices, [running, waiting]] : choices;
}

function filteredThreads() {
  const wanted = byId("thread-filter").value.toLowerCase();
  return threads.filter(thread => data.names[thread.label].toLowerCase().includes(wanted));
}

function showOnly(shown) {
  choice.hiddenThreads = new Set(threads.map(thread => thread.label));
  for (const thread of shown) choice.hiddenThreads.delete(thread.label);
  onThreadsChanged();
}

function threadRow(thread, whole) {
  const box = element("input", { type: "checkbox", checked: !choice.hiddenThreads.has(thread.label) });
  box.onchange = () => {
    choice.hiddenThreads[box.checked ? "delete" : "add"](thread.label);
    sumAddresses();
    onRangeChanged();
  };
  return element("label", { className: "thread" }, box,
    element("span", { className: "name" }, data.names[thread.label]),
    element("button", { onclick: () => showOnly([thread]) }, "only"),
    element("span", { className: "share" }, formatShare(thread.weight, whole)));
}

function listThreads() {
  const whole = threads.reduce((sum, thread) => sum + thread.weight, 0), listed = filteredThreads();
  const rows = listed.slice(0, MAX_LISTED_THREADS).map(thread => threadRow(thread, whole));
  if (listed.length > rows.length)
    rows.push(element("small", {}, `${listed.length - rows.length} more: filter to see them`));
  byId("thread-list").replaceChildren(...rows);
}

function drawTimelines() {
  const [first, last] = choice.range ?? [];
  byId("range").textContent = choice.range
    ? `${secondsAt(first).toFixed(3)} s to ${secondsAt(last + 1).toFixed(3)} s; click to clear.` +
      (hasMergedCells ? " The profile is large, so light stacks are estimated within a range." : "")
    : "Drag across a timeline to choose a range.";
  drawAxis();
  drawActivity(filteredThreads().slice(0, MAX_LISTED_THREADS));
  drawHeatMap();
}

function searchFor(name) {
  byId("search").value = name;
  onSearchChanged();
}

function listFunctions() {
  const isSearching = byId("search").value !== "", weights = functions[sortKey];
  const labels = [...data.names.keys()]
    .filter(label => functions.total[label] && isFunction(label) && (!isSearching || flame.isMatch[label]))
    .sort((a, b) => weights[b] - weights[a] || functions.total[b] - functions.total[a]);
  byId("functions").replaceChildren(...labels.slice(0, MAX_LISTED_FUNCTIONS).map(label =>
    element("tr", { onclick: () => searchFor(data.names[label]) }, ...[
      formatShare(functions.self[label], sums.total[0]),
      formatShare(functions.total[label], sums.total[0]),
      formatAmount(functions.self[label]), data.names[label],
    ].map(text => element("td", {}, text)))));
}

function onSearchChanged() {
  const wanted = byId("search").value.toLowerCase();
  flame.isMatch = Uint8Array.from(data.names, name => wanted !== "" && name.toLowerCase().includes(wanted));
  byId("matched").textContent =
    wanted && formatShare(sumMatches(sums, flame.isMatch), sums.total[0]) + " matched";
  drawFlame();
  listFunctions();
}

function onRangeChanged() {
  sums = sumStacks();
  functions = sumFunctions(sums);
  byId("total").textContent = data.events.length ? formatAmount(sums.total[0]) : "No samples";
  setFlame(sums, byId("inverted").checked);
  drawTimelines();
  onSearchChanged();
}

function onThreadsChanged() {
  listThreads();
  sumAddresses();
  onRangeChanged();
}

function onEventChanged() {
  choice.events = eventChoices()[byId("event").selectedIndex] ?? [];
  threads = sumThreads();
  onThreadsChanged();
}

function reset() {
  Object.assign(choice, { range: null, hiddenThreads: new Set() });
  flame.focus = null;
  byId("search").value = byId("thread-filter").value = "";
  onThreadsChanged();
}

function sortBy(key) {
  sortKey = key;
  listFunctions();
}

byId("event").append(...eventChoices().map(events => {
  const samples = events.reduce((sum, event) => sum + event.samples, 0).toLocaleString("en");
  const name = events[1]?.isCall ? "all calls" : events.map(event => event.name).join(" + ");
  return element("option", {}, `${name} (${samples} samples)`);
}));
byId("lost").textContent = data.events.filter(event => event.lost)
  .map(event => `${event.lost.toLocaleString("en")} samples of ${event.name} were lost`).join("; ");
if (data.startMs) document.title = "tgprof " + new Date(data.startMs).toLocaleString();

byId("event").onchange = onEventChanged;
byId("search").oninput = onSearchChanged;
byId("inverted").onchange = onRangeChanged;
byId("reset").onclick = reset;
byId("thread-filter").oninput = onThreadsChanged;
byId("all-threads").onclick = () => showOnly(filteredThreads());
byId("no-threads").onclick = () => showOnly([]);
byId("by-self").onclick = () => sortBy("self");
byId("by-total").onclick = () => sortBy("total");
for (const id of ["axis", "activity", "heat-map"]) allowDragging(byId(id), drawTimelines, onRangeChanged);
onresize = darkScheme.onchange = () => {
  drawTimelines();
  drawFlame();
};
onEventChanged();
// The flame graph's height may have brought a scroll bar.
onresize();
