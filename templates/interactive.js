// Gives each panel a slider that steps through its values. Pointing or tapping moves it too, and
// no handler prevents scrolling or zooming.
for (const panel of document.querySelectorAll(".panel")) {
  // A panel may be drawn at two widths, with the same marks in each.
  const isFirstOccurrence = (title, index, titles) =>
    titles.findIndex((other) => other.textContent === title.textContent) === index;
  const views = [...panel.querySelectorAll("svg")].map((svg) => ({
    svg,
    marks: [...svg.querySelectorAll("title")].filter(isFirstOccurrence).map((title) => title.parentElement),
    ring: svg.appendChild(document.createElementNS(svg.namespaceURI, "circle")),
  }));
  const texts = views[0].marks.map((mark) => mark.textContent);
  if (!texts.length) continue;

  const controls = Object.assign(document.createElement("div"), { className: "controls" });
  const slider = Object.assign(document.createElement("input"), { type: "range", min: 0, max: texts.length - 1 });
  const readout = document.createElement("output");
  slider.setAttribute("aria-label", `Read the chart: ${panel.querySelector(".chart").ariaLabel}`);
  readout.setAttribute("aria-live", "off"); // screen readers already announce the slider's value
  slider.hidden = texts.length < 2;
  controls.append(slider, readout);
  panel.append(controls);

  const getCentre = (mark) => {
    const box = mark.getBoundingClientRect();
    return new DOMPoint(box.x + box.width / 2, box.y + box.height / 2);
  };

  const showSelection = () => {
    readout.textContent = texts[slider.value];
    slider.setAttribute("aria-valuetext", texts[slider.value]);
    for (const { svg, marks, ring } of views.filter((view) => view.svg.getClientRects().length)) {
      const { x, y } = getCentre(marks[slider.value]).matrixTransform(svg.getScreenCTM().inverse());
      Object.entries({ class: "pointer", cx: x, cy: y, r: 7 }).forEach((pair) => ring.setAttribute(...pair));
    }
  };

  for (const { svg, marks } of views) {
    const selectNearestMark = (event) => {
      const points = marks.map(getCentre);
      // Along a curve or a histogram, only the x coordinate counts.
      const isSeries = points.length > 12 && points.every((point, index) => !index || point.x >= points[index - 1].x);
      const distances = points.map(({ x, y }) => Math.hypot(x - event.clientX, isSeries ? 0 : y - event.clientY));
      slider.value = distances.indexOf(Math.min(...distances));
      showSelection();
    };
    svg.addEventListener("click", selectNearestMark);
    svg.addEventListener("pointermove", (event) => event.pointerType === "mouse" && selectNearestMark(event));
  }
  slider.value = Math.max(texts.findIndex((text) => text.startsWith("Top {{ (100 * results.method.level) | round | int }}%")), 0);
  slider.addEventListener("input", showSelection);
  addEventListener("resize", showSelection);
  showSelection();
}
