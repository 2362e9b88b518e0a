// How a call came about: its job, the model's ask and the call, beside the other requests of that time.

/** @type {(chain: Chain, finding: Finding, room: number) => HTMLElement} */
function chainFigure({ job, asked, call, other, overlapping, link }, { rule, level }, room) {
  const whose = rule === "crossed_identity" ? "whose credential it has" : "whose trace it is in";
  /** @type {[label: string, stretch: Stretch, isChain: boolean][]} */
  const rows = [["the job that caused it", job, true]];
  if (asked) rows.push(["the model", { name: `asks for ${call.name}`, trace: job.trace, start: asked[0], end: asked[1] }, true]);
  rows.push(["the call", { ...call, name: `${SIGNS[level]} ${call.name}` }, true]);
  if (other) rows.push([whose, other, false]);
  for (const request of overlapping) rows.push(["served meanwhile", request, false]);

  const times = rows.flatMap(([, { start, end }]) => [start, end ?? start]);
  const latest = Math.max(...times) + 1;
  const x = timeScale([...times, latest], CHART.gutter + 14, room - CHART.labels);
  const step = CHART.row + CHART.padding;
  const bars = rows.map(([, { name, trace, start, end }]) => {
    const [left, letterWidth, text] = [x(start), 13 + textWidth(traceLook(trace ?? undefined).letter), shortened(name, 32)];
    const width = Math.max(letterWidth, x(end ?? latest) - left);
    return { left, letterWidth, width, text, textLeft: left + (letterWidth + textWidth(text) + 8 <= width ? letterWidth : width) + 7 };
  });
  const chartWidth = Math.max(room, ...bars.map(({ text, textLeft }) => textLeft + textWidth(text) + 6));
  const drawn = rows.map(([label, { trace }, isChain], index) => {
    const { letter, colour } = traceLook(trace ?? undefined);
    const [top, { left, letterWidth, width, text, textLeft }] = [index * step, bars[index]];
    const box = { x: left, y: top + CHART.padding, height: CHART.bar, rx: 2 };
    const isCall = label === "the call";
    return svg("g", { class: "lane" },
      svg("rect", { class: isChain ? "shaded" : "plain", x: 0, y: top, width: chartWidth, height: step }),
      svg("text", { class: isChain ? "name" : "faint", x: 10, y: box.y + 13 }, label),
      isChain && index > 0 && svg("g", { class: `arrow ${traceLook(job.trace ?? undefined).colour}` },
        svg("line", { x1: left + 1, x2: left + 1, y1: box.y - step + CHART.bar, y2: box.y }),
        svg("path", { d: `M${left + 1} ${box.y}l-4 -7h8z` })),
      svg("g", { class: `bar ${colour}${isCall ? " faulty" : ""}` },
        svg("title", {}, trace ? `trace ${trace}` : "no known trace"),
        svg("rect", { ...box, class: "extent", width }),
        svg("rect", { ...box, class: "head", width: letterWidth }),
        isCall && svg("rect", { ...box, class: "frame", x: left - 2, y: box.y - 2, width: width + 4, height: CHART.bar + 4 }),
        svg("text", { class: "letter", x: left + letterWidth / 2, y: box.y + 13 }, letter),
        svg("text", { class: "label", x: textLeft, y: box.y + 13 }, text)));
  });
  const description = `How ${call.name} came about, beside ${counted(overlapping.length + (other ? 1 : 0), "other request")}`;
  const attributes = { class: "timeline chain", viewBox: `0 0 ${chartWidth} ${rows.length * step}`, role: "img", "aria-label": description };
  return html("figure", {},
    html("div", { class: "scroll" }, svg("svg", attributes, drawn)),
    html("figcaption", {}, "Each letter stands for one trace. The call is tied to its job by evidence of the kind ", html("code", {}, link), ". Time is not to scale."));
}
