// What the drawings share.
const byId = id => document.getElementById(id);
const darkScheme = matchMedia("(prefers-color-scheme: dark)");
const themeColour = name => getComputedStyle(document.body).getPropertyValue("--" + name);

// Text goes in only as text, never as markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Returns a cleared context that draws in CSS pixels. Browsers limit a canvas's height.
function prepare(canvas, height) {
  const scale = Math.min(devicePixelRatio, 32000 / height);
  canvas.style.height = height + "px";
  canvas.width = canvas.clientWidth * scale;
  canvas.height = height * scale;
  const context = canvas.getContext("2d");
  context.scale(scale, scale);
  context.font = "11px ui-monospace, monospace";
  context.textBaseline = "middle";
  return context;
}

// `describe` is given the pointer's position, and returns the text or nothing.
function addTooltip(canvas, describe) {
  const tooltip = byId("tooltip");
  canvas.addEventListener("pointerleave", () => tooltip.hidden = true);
  canvas.addEventListener("pointermove", event => {
    tooltip.textContent = describe(event.offsetX, event.offsetY) ?? "";
    tooltip.hidden = !tooltip.textContent;
    tooltip.style.left = "0";
    tooltip.style.left = Math.min(event.clientX + 14, innerWidth - tooltip.offsetWidth - 20) + "px";
    tooltip.style.top = Math.min(event.clientY + 16, innerHeight - tooltip.offsetHeight) + "px";
  });
}

