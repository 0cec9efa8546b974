// The flame graph. Its boxes are made only as they come into view.
const ROW = 18, MIN_BOX_WIDTH = 0.5, MAX_ROWS = 1700;
const flame = { sums: null, inverted: false, root: null, focus: null, rows: [], isMatch: [] };

// A box stands for some nodes. Inverted, each node is a step up from a leaf, whose weight it has.
function* stepsFrom(box) {
  for (const [node, weight] of box.members) {
    if (flame.inverted) {
      const next = box.parent ? parentOf(node) : node;
      if (!isEventNode(next)) yield [next, weight];
      continue;
    }
    for (let child = firstChild[node]; child; child = sibling[child])
      if (flame.sums.total[child]) yield [child, flame.sums.total[child]];
  }
}

function childrenOf(box) {
  if (box.children) return box.children;
  const byLabel = new Map();
  for (const [node, weight] of stepsFrom(box)) {
    const label = labelOf(node);
    if (!byLabel.has(label)) byLabel.set(label, { label, parent: box, weight: 0, members: [] });
    byLabel.get(label).weight += weight;
    byLabel.get(label).members.push([node, weight]);
  }
  return box.children = [...byLabel.values()].sort((a, b) => b.weight - a.weight);
}

// With several events, each has a box below the root. The zoom is kept where it still exists.
function setFlame(sums, inverted) {
  const path = [];
  for (let box = flame.focus; box?.parent && inverted === flame.inverted; box = box.parent)
    path.unshift(box.label);
  // Inverted, a wait starts at its state and goes up the sleeper's stack alone.
  const members = [], self = inverted ? selfWithoutWakers(sums) : sums.self;
  for (let node = 0; node < nodeCount; node++) {
    const isTop = choice.events.length > 1 ? node === 0 : node > 0 && isEventNode(node);
    if (inverted ? self[node] : isTop) members.push([node, self[node]]);
  }
  Object.assign(flame, { sums, inverted, root: { label: -1, weight: sums.total[0], members } });
  flame.focus = flame.root;
  for (const label of path) {
    const next = childrenOf(flame.focus).find(box => box.label === label);
    if (!next) break;
    flame.focus = next;
  }
}

function layOutFlame(width) {
  const rows = [];
  for (let box = flame.focus; box; box = box.parent)
    rows.unshift([{ box, x: 0, width, isAncestor: box !== flame.focus }]);
  while (rows.length < MAX_ROWS) {
    const row = [];
    for (let { box, x } of rows.at(-1)) {
      for (const child of childrenOf(box)) {
        const childWidth = width * child.weight / flame.focus.weight;
        if (childWidth < MIN_BOX_WIDTH) break;
        row.push({ box: child, x, width: childWidth });
        x += childWidth;
      }
    }
    if (!row.length) break;
    rows.push(row);
  }
  return rows;
}

const nameOfBox = box => data.names[box.label] ?? "all";

function colourOfBox(box) {
  const dark = darkScheme.matches, kind = data.kinds[box.label] ?? GROUP;
  if (flame.isMatch[box.label]) return dark ? "#8e44c9" : "#d58cff";
  const hue = data.hues[box.label] ?? 210;
  if (kind === STATE) return `hsl(${hue} 95% ${dark ? 26 : 74}%)`;
  let variety = 0;
  for (const letter of nameOfBox(box)) variety = (variety * 31 + letter.charCodeAt(0)) % 9973;
  const saturation = { [GROUP]: 12, [WAKER]: 12, [WAKER_FRAME]: 35 }[kind] ?? (dark ? 55 : 85);
  return `hsl(${hue + variety % 30} ${saturation}% ${(dark ? 30 : 68) + variety % 9}%)`;
}

function drawFlame() {
  const canvas = byId("flame");
  flame.rows = layOutFlame(canvas.clientWidth);
  const context = prepare(canvas, flame.rows.length * ROW), textColour = themeColour("box-text");
  const letterWidth = context.measureText("m").width;
  flame.rows.forEach((row, depth) => {
    for (const { box, x, width, isAncestor } of row) {
      const name = nameOfBox(box), room = Math.floor((width - 6) / letterWidth);
      context.globalAlpha = isAncestor ? 0.55 : 1;
      context.fillStyle = colourOfBox(box);
      context.fillRect(x, depth * ROW, Math.max(width - 1, MIN_BOX_WIDTH), ROW - 1);
      context.fillStyle = textColour;
      if (room >= 3)
        context.fillText(name.length > room ? name.slice(0, room - 1) + "…" : name,
                         x + 3, (depth + 0.5) * ROW);
    }
  });
}

function boxAt(x, y) {
  return flame.rows[Math.floor(y / ROW)]?.find(at => x >= at.x && x < at.x + at.width)?.box;
}

addTooltip(byId("flame"), (x, y) => {
  const box = boxAt(x, y);
  return box &&
    `${nameOfBox(box)}\n${formatAmount(box.weight)}, ${formatShare(box.weight, flame.root.weight)}`;
});

byId("flame").onclick = event => {
  flame.focus = boxAt(event.offsetX, event.offsetY) ?? flame.focus;
  drawFlame();
};

