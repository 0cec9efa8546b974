"use strict";
const MARGIN = 10, WIDTH = 1180, CHARACTER_WIDTH = 6.7;

function readBox(element) {
  const title = element.firstChild.textContent, rect = element.querySelector("rect");
  return {
    element, rect, text: element.querySelector("text"), y: +rect.getAttribute("y"),
    name: title.slice(0, title.lastIndexOf(" (")),
    start: +element.dataset.start, weight: +element.dataset.weight,
  };
}

// The first box of a section is its root.
const sections = [...document.querySelectorAll(".section")]
  .map(section => [...section.querySelectorAll(".box")].map(readBox))
  .filter(boxes => boxes.length);

function zoom(boxes, focus) {
  for (const box of boxes) {
    const left = Math.max(box.start, focus.start);
    const right = Math.min(box.start + box.weight, focus.start + focus.weight);
    const x = MARGIN + (left - focus.start) / focus.weight * WIDTH;
    const width = Math.max(right - left, 0) / focus.weight * WIDTH;
    const room = width > 4 * CHARACTER_WIDTH ? width / CHARACTER_WIDTH - 1 : 0;
    box.element.classList.toggle("hidden", !width);
    box.element.classList.toggle("ancestor", box.y > focus.y);
    box.rect.setAttribute("x", x);
    box.rect.setAttribute("width", width);
    box.text.setAttribute("x", x + 3);
    box.text.textContent = box.name.slice(0, room);
  }
}

// Boxes come parents first, so a match inside an earlier match is not counted again.
function markMatches(boxes, wanted) {
  let matched = 0, coveredUntil = 0;
  for (const box of boxes) {
    const isMatch = wanted !== "" && box.name.toLowerCase().includes(wanted);
    box.element.classList.toggle("match", isMatch);
    if (isMatch && box.start >= coveredUntil) {
      matched += box.weight;
      coveredUntil = box.start + box.weight;
    }
  }
  return (100 * matched / boxes[0].weight).toFixed(1) + "%";
}

function search() {
  const wanted = (prompt("Show the functions whose names contain:") ?? "").toLowerCase();
  const shares = sections.map(boxes => markMatches(boxes, wanted));
  document.getElementById("matched").textContent = wanted && "Matched " + shares.join(", ");
}

for (const boxes of sections)
  for (const box of boxes) box.element.onclick = () => zoom(boxes, box);
document.getElementById("reset").onclick = () => sections.forEach(boxes => zoom(boxes, boxes[0]));
document.getElementById("search").onclick = search;
