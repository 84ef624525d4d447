"use strict";

function saveSvg(figure) {
  const text = new XMLSerializer().serializeToString(figure.querySelector("svg"));
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type: "image/svg+xml" }));
  link.download = `${figure.dataset.name}.svg`;
  link.click();
  URL.revokeObjectURL(link.href);
}

// Shows one panel of a scatter figure at full size, and moves its points when another is chosen.
function explore(scatter) {
  const { classes, labels, names, colours, across, down, first } = JSON.parse(scatter.dataset.points);
  const panels = [...scatter.querySelectorAll(".panel")];
  const plane = scatter.querySelector(".plane");
  const slider = scatter.querySelector("input[type=range]");
  const pictures = scatter.querySelector("input[type=checkbox]");
  const colourOf = (label) => colours[label % colours.length];

  const points = labels.map((label, i) => {
    const point = plane.appendChild(document.createElement("div"));
    const column = (i % across) / (across - 1);
    const row = Math.floor(i / across) / Math.max(down - 1, 1);
    point.className = "point";
    point.title = `${classes[label]}\n${names[i]}`;
    point.style.color = colourOf(label);
    point.style.backgroundSize = `${100 * across}% ${100 * down}%`;
    point.style.backgroundPosition = `${100 * column}% ${100 * row}%`;
    return point;
  });

  function show(index) {
    const panel = panels[index];
    slider.value = index;
    scatter.querySelector(".controls h3").textContent = panel.dataset.title;
    scatter.querySelector(".controls .caption").textContent = panel.dataset.caption;
    panels.forEach((other) => other.classList.toggle("shown", other === panel));
    panel.querySelectorAll("circle").forEach((dot, i) => {
      points[i].style.left = `${dot.getAttribute("cx") / 10}%`;
      points[i].style.top = `${dot.getAttribute("cy") / 10}%`;
    });
  }

  classes.forEach((name, label) => {
    const key = scatter.querySelector(".legend").appendChild(document.createElement("button"));
    key.appendChild(document.createElement("i")).style.background = colourOf(label);
    key.append(name);
    key.onmouseenter = key.onfocus = () => points.forEach((p, i) => p.classList.toggle("faded", labels[i] !== label));
    key.onmouseleave = key.onblur = () => points.forEach((p) => p.classList.remove("faded"));
  });

  slider.max = panels.length - 1;
  slider.oninput = () => show(slider.valueAsNumber);
  panels.forEach((panel, index) => panel.addEventListener("click", () => {
    show(index);
    plane.scrollIntoView({ block: "nearest", behavior: "smooth" });
  }));
  pictures.checked = down > 0;
  pictures.parentElement.hidden = down === 0;
  pictures.onchange = () => plane.classList.toggle("pictures", pictures.checked);
  pictures.onchange();
  show(first);
}

document.querySelectorAll("figure").forEach((figure) => {
  figure.querySelector(".save").onclick = () => saveSvg(figure);
});
document.querySelectorAll(".scatter").forEach(explore);
