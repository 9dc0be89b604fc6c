// Values over time, against levels such as a request.

const PLOT = { height: 170, left: 54, right: 6, top: 8, bottom: 20 };

// The round step that spans `most` in at most four.
function tickStep(most, binary) {
  if (binary) return 2 ** Math.ceil(Math.log2(Math.max(most / 4, MIB)));
  const power = 10 ** Math.floor(Math.log10(most / 4));
  return [1, 2, 5, 10].map((factor) => factor * power).find((step) => step * 4 >= most);
}

// Local midnights, or whole hours for a short span, as [time, label].
function timeTicks(start, end, most) {
  const daily = end - start > 2 * DAY, date = new Date(start * 1000), ticks = [];
  const stride = Math.ceil((end - start) / (daily ? DAY : HOUR) / most);
  date.setHours(daily ? 24 : date.getHours() + 1, 0, 0, 0);
  for (; date / 1000 < end; date.setHours(date.getHours() + stride * (daily ? 24 : 1))) ticks.push(date / 1000);
  return ticks.map((time) => [time, (daily ? dayText : clockText)(time)]);
}

// The stretches of a trace between its gaps.
function runs(points) {
  const found = [[]];
  for (const point of points) point[1] == null ? found.push([]) : found.at(-1).push(point);
  return found.filter((run) => run.length);
}

const stepped = (start, step, values) => values.map((value, number) => [start + number * step, value]);

// A trace is {label, kind, points: [[time, value or null]]}; a level is {label, kind, value}.
function plot(title, format, allTraces, allLevels = []) {
  const traces = allTraces.filter((trace) => runs(trace.points).length), levels = allLevels.filter((level) => level.value);
  if (!traces.length) return null;
  const points = traces.flatMap((trace) => trace.points), times = points.map(([time]) => time);
  const start = Math.min(...times), end = Math.max(...times, start + HOUR);
  const most = Math.max(...points.map(([, value]) => value), ...levels.map((level) => level.value)) * 1.05 || 4;
  const svg = s("svg", { height: PLOT.height, role: "img", "aria-label": title }), readout = h("span", { class: "faint" });

  function draw(width) {
    const x = (time) => PLOT.left + ((time - start) / (end - start)) * (width - PLOT.left - PLOT.right);
    const y = (value) => PLOT.top + (1 - value / most) * (PLOT.height - PLOT.top - PLOT.bottom);
    const across = (kind, value) => s("path", { class: kind, d: `M${x(start)},${y(value)}H${x(end)}` });
    const through = (run) => `M${run.map(([time, value]) => `${x(time)},${y(value)}`).join("L")}h0`;
    const step = tickStep(most, format === memoryText), cursor = s("path", { class: "cursor" });
    const heights = Array.from({ length: Math.floor(most / step) + 1 }, (_, number) => number * step);
    filled(svg, {}, [
      heights.map((value) => [across("grid", value), s("text", { x: PLOT.left - 6, y: y(value) + 4, "text-anchor": "end" }, value ? format(value) : "0")]),
      timeTicks(start, end, width / 90).filter(([time]) => x(time) < width - 24)
        .map(([time, label]) => s("text", { x: x(time), y: PLOT.height - 4, "text-anchor": "middle" }, label)),
      traces.map((trace) => runs(trace.points).map((run) => [
        trace.kind !== "forecast" && s("path", { class: `area ${trace.kind}`, d: `${through(run)}V${y(0)}H${x(run[0][0])}` }),
        s("path", { class: `trace ${trace.kind}`, d: through(run) }),
      ])),
      // An uncapped target shows only where it differs.
      levels.toSorted((a, b) => (b.kind === "uncapped") - (a.kind === "uncapped")).map((level) => across(`trace ${level.kind}`, level.value)),
      cursor,
    ]);
    svg.onpointermove = (event) => {
      const place = event.clientX - svg.getBoundingClientRect().left;
      const nearest = times.reduce((best, time) => (Math.abs(x(time) - place) < Math.abs(x(best) - place) ? time : best));
      const values = points.filter(([time, value]) => time === nearest && value != null).map(([, value]) => format(value));
      cursor.setAttribute("d", `M${x(nearest)},${PLOT.top}V${y(0)}`);
      readout.textContent = `${momentText(nearest)}: ${values.join(", ") || "no reading"}`;
    };
    svg.onpointerleave = () => { cursor.removeAttribute("d"); readout.textContent = ""; };
  }

  const frame = h("div", {}, svg);
  new ResizeObserver(([{ contentRect }]) => contentRect.width && draw(contentRect.width)).observe(frame);
  return h("figure", {}, h("figcaption", { class: "heading" }, h("span", {}, title), readout), frame, h("div", { class: "legend" },
    traces.map((trace) => h("span", { class: trace.kind }, trace.label)),
    levels.map((level) => h("span", { class: level.kind }, `${level.label} ${level.text ?? format(level.value)}`))));
}
