// The drawings that have time across: the axis, each thread's activity, and the heat map.
const THREAD_ROW = 20, HEAT_HEIGHT = 260, MIN_REGION_LABEL = 14;
const secondsAt = bucket => bucket * data.bucketNs / 1e9;
const bucketWidth = canvas => canvas.clientWidth / data.buckets;
let heatRows = [];

function shadeOutsideRange(context, canvas) {
  if (!choice.range) return;
  const left = choice.range[0] * bucketWidth(canvas);
  const right = (choice.range[1] + 1) * bucketWidth(canvas);
  context.globalAlpha = 0.75;
  context.fillStyle = themeColour("page");
  context.fillRect(0, 0, left, canvas.clientHeight);
  context.fillRect(right, 0, canvas.clientWidth, canvas.clientHeight);
  context.strokeStyle = themeColour("text");
  context.strokeRect(left, -1, right - left, canvas.clientHeight + 2);
}

function drawAxis() {
  const canvas = byId("axis"), context = prepare(canvas, 18), length = secondsAt(data.buckets);
  const rough = length * 110 / canvas.clientWidth, power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].map(factor => factor * power).find(size => size >= rough);
  context.fillStyle = themeColour("dim");
  for (let time = 0; time < length; time += step) {
    const x = time / length * canvas.clientWidth;
    context.fillRect(x, 2, 1, 16);
    context.fillText(+time.toPrecision(6) + " s", x + 4, 9);
  }
}

function drawActivity(threads) {
  const canvas = byId("activity"), context = prepare(canvas, threads.length * THREAD_ROW || 1);
  const width = bucketWidth(canvas), colours = [themeColour("accent"), themeColour("line")];
  const most = threads.reduce((largest, thread) => Math.max(largest, ...thread.buckets), 0);
  threads.forEach((thread, row) => {
    const bottom = (row + 1) * THREAD_ROW - 1;
    context.fillStyle = colours[1];
    context.fillRect(0, bottom, canvas.clientWidth, 1);
    context.fillStyle = colours[+choice.hiddenThreads.has(thread.label)];
    thread.buckets.forEach((weight, bucket) => {
      const height = Math.max(weight / most * (THREAD_ROW - 3), 1);
      if (weight) context.fillRect(bucket * width, bottom - height, Math.ceil(width), height);
    });
  });
  shadeOutsideRange(context, canvas);
}

function sumAddresses() {
  const rows = new Map(), cells = data.addresses;
  forEachCell(cells, at => {
    const what = cells[at + WHAT];
    if (choice.hiddenThreads.has(cells[at + THREAD])) return;
    if (!rows.has(what))
      rows.set(what, { what, region: cells[at + NOTE], buckets: new Float32Array(data.buckets) });
    spread(rows.get(what).buckets, cells, at);
  });
  heatRows = [...rows.values()].sort((a, b) => a.what - b.what);
}

function labelRegions(rowHeight) {
  const labels = [];
  for (let first = 0, end = 0; first < heatRows.length; first = end) {
    while (heatRows[end]?.region === heatRows[first].region) end++;
    if ((end - first) * rowHeight < MIN_REGION_LABEL) continue;
    labels.push(element("div", {}, data.names[heatRows[first].region]));
    labels.at(-1).style.top = first * rowHeight + "px";
  }
  byId("regions").replaceChildren(...labels);
}

function drawHeatMap() {
  byId("heat").hidden = !heatRows.length;
  if (!heatRows.length) return;
  const canvas = byId("heat-map"), context = prepare(canvas, HEAT_HEIGHT);
  const width = bucketWidth(canvas), height = HEAT_HEIGHT / heatRows.length;
  const most = heatRows.reduce((largest, row) => Math.max(largest, ...row.buckets), 0);
  context.fillStyle = themeColour("accent");
  heatRows.forEach((row, index) => row.buckets.forEach((weight, bucket) => {
    if (!weight) return;
    context.globalAlpha = 0.25 + 0.75 * Math.sqrt(weight / most);
    context.fillRect(bucket * width, index * height, Math.ceil(width), Math.max(height, 1.5));
  }));
  shadeOutsideRange(context, canvas);
  labelRegions(height);
}

addTooltip(byId("heat-map"), (x, y) => {
  const row = heatRows[Math.floor(y / HEAT_HEIGHT * heatRows.length)];
  const address = step => "0x" + (BigInt(row.what) + step << BigInt(data.addressShift)).toString(16);
  return row && `${data.names[row.region]}\n${address(0n)} to ${address(1n)}`;
});

// `onMove` is called while the range is dragged, and `onEnd` once. A plain click clears it.
function allowDragging(canvas, onMove, onEnd) {
  const bucketAt = event =>
    Math.min(Math.max(Math.floor(event.offsetX / bucketWidth(canvas)), 0), data.buckets - 1);
  canvas.onpointerdown = down => {
    const anchor = bucketAt(down);
    canvas.setPointerCapture(down.pointerId);
    choice.range = null;
    canvas.onpointermove = move => {
      choice.range = [Math.min(anchor, bucketAt(move)), Math.max(anchor, bucketAt(move))];
      onMove();
    };
  };
  canvas.onlostpointercapture = () => {
    canvas.onpointermove = null;
    onEnd();
  };
}

