// Tables that sort and filter, and the map to explore. A page reads whole without them.
"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];

function makeSortable(table) {
  const headings = all("thead th", table), body = table.tBodies[0];
  const words = new Intl.Collator("en", { numeric: true });
  const amount = text => parseFloat(text.replace(/[,>]/g, "").replace("<1", "0.5"));
  headings.forEach((heading, column) => {
    const button = document.createElement("button");
    button.append(...heading.childNodes);
    heading.append(button);
    heading.addEventListener("click", () => {
      const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      headings.forEach(each => each.removeAttribute("aria-sort"));
      heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      const text = row => row.cells[column].textContent.trim();
      const order = heading.classList.contains("number")
        ? (a, b) => isNaN(amount(a)) - isNaN(amount(b)) || sign * (amount(a) - amount(b))
        : (a, b) => !a - !b || sign * words.compare(a, b);
      body.append(...[...body.rows].sort((a, b) => order(text(a), text(b))));
    });
  });
}

function makeFilter(input) {
  const rows = all("tbody tr", document.getElementById(input.dataset.filters));
  input.addEventListener("input", () => {
    const wanted = input.value.toLowerCase().split(/\s+/);
    for (const row of rows) {
      const text = [...row.cells].map(cell => cell.textContent).join(" ").toLowerCase();
      row.hidden = !wanted.every(word => text.includes(word));
    }
  });
}

function makeExplorable(explorer) {
  const svg = explorer.querySelector("svg"), output = explorer.querySelector("output");
  const about = JSON.parse(explorer.dataset.about), [width, height] = about.cells;
  const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
  const probe = document.createElement("canvas").getContext("2d", { willReadFrequently: true });
  let view, left = 0, top = 0, zoom = 1, held = null;

  function choose(button) {
    all("[data-labels]", explorer).forEach(each => each.setAttribute("aria-pressed", each === button));
    all("[data-view]", explorer).forEach(each => each.toggleAttribute("hidden", each.dataset.view !== button.value));
    view = { name: button.textContent, labels: Object.entries(JSON.parse(button.dataset.labels)), image: new Image() };
    view.image.src = svg.querySelector("image:not([hidden])").getAttribute("href");
    output.value = "";
  }

  function moveTo(x, y) {
    left = clamp(x, 0, width - width / zoom);
    top = clamp(y, 0, height - height / zoom);
    svg.setAttribute("viewBox", `${left} ${top} ${width / zoom} ${height / zoom}`);
    svg.classList.toggle("zoomed", zoom > 1);
    const km = (about.km / zoom).toLocaleString("en", { maximumSignificantDigits: 2 });
    explorer.querySelector(".across").textContent = about.km ? `The view is about ${km} km wide.` : "";
  }

  // The cell at (x, y) stays where it is on the screen.
  function zoomBy(factor, x = left + width / zoom / 2, y = top + height / zoom / 2) {
    const before = zoom;
    zoom = clamp(zoom * factor, 1, Math.max(width / 12, 4));
    moveTo(x - (x - left) * before / zoom, y - (y - top) * before / zoom);
  }

  function cellUnder(event) {
    const box = svg.getBoundingClientRect();
    return [
      left + (event.clientX - box.left) / box.width * width / zoom,
      top + (event.clientY - box.top) / box.height * height / zoom,
    ];
  }

  function valueAt(x, y) {
    probe.clearRect(0, 0, 1, 1);
    probe.drawImage(view.image, Math.floor(x), Math.floor(y), 1, 1, 0, 0, 1, 1);
    const pixel = probe.getImageData(0, 0, 1, 1).data;
    // The nearest colour, since some browsers blur what a script reads back.
    const distance = ([colour]) => Math.hypot(...[0, 1, 2].map(i => pixel[i] - parseInt(colour.substr(1 + 2 * i, 2), 16)));
    return pixel[3] < 128 ? "not mapped" : view.labels.reduce((a, b) => distance(b) < distance(a) ? b : a)[1];
  }

  function placeAt(column, row) {
    const [west, south, east, north] = about.bounds, step = (east - west) / width;
    const x = west + column * step, y = north - row * (north - south) / height;
    const digits = clamp(Math.ceil(-Math.log10(step)), 0, 6), turned = (x + 540) % 360 - 180;
    const degrees = (value, signs) => `${Math.abs(value).toFixed(digits)}°${signs[+(value < 0)]}`;
    return about.degrees ? `${degrees(y, "NS")} ${degrees(turned, "EW")}` : `x ${x.toFixed(digits)}, y ${y.toFixed(digits)}`;
  }

  function point(event) {
    const [x, y] = cellUnder(event);
    if (held) moveTo(left + held[0] - x, top + held[1] - y);
    else output.value = `${view.name}: ${valueAt(x, y)} at ${placeAt(x, y)}`;
  }

  svg.addEventListener("pointermove", point);
  svg.addEventListener("pointerdown", event => {
    point(event);
    held = cellUnder(event);
    svg.setPointerCapture(event.pointerId);
  });
  svg.addEventListener("lostpointercapture", () => { held = null; });
  svg.addEventListener("dblclick", event => zoomBy(2, ...cellUnder(event)));
  svg.addEventListener("wheel", event => {
    if (zoom === 1 && event.deltaY > 0) return;  // a reader who is scrolling past
    event.preventDefault();
    zoomBy(2 ** clamp(-event.deltaY / 250, -1, 1), ...cellUnder(event));
  }, { passive: false });
  svg.addEventListener("keydown", event => {
    const step = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
    if (!step || zoom === 1) return;
    event.preventDefault();
    moveTo(left + step[0] * width / zoom / 8, top + step[1] * height / zoom / 8);
  });
  all("[data-zoom]", explorer).forEach(each => each.addEventListener("click", () => zoomBy(+each.dataset.zoom)));
  all("[data-labels]", explorer).forEach(each => each.addEventListener("click", () => choose(each)));
  choose(explorer.querySelector("[data-labels]"));
  moveTo(0, 0);
}

all("table.sortable").forEach(makeSortable);
all("[data-filters]").forEach(makeFilter);
all(".explorer").forEach(makeExplorable);
all(".scripted").forEach(each => { each.hidden = false; });
