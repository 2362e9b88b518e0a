// A finding's timeline: a lane for each process, and in it the sessions, turns and calls that it served.

const CHART = { narrowest: 640, widest: 1080, margins: 88, gutter: 176, labels: 150, axis: 26, row: 25, bar: 18, padding: 7, letter: 7 };

/**
 * Lays a picture out for the window, and again when that changes: scaled down, its text would be too small to read.
 * @type {(draw: (width: number) => HTMLElement) => HTMLElement}
 */
function fitted(draw) {
  const room = () => Math.min(CHART.widest, Math.max(CHART.narrowest, document.documentElement.clientWidth - CHART.margins));
  let width = room();
  const holder = html("div", {}, draw(width));
  addEventListener("resize", () => {
    if (width !== room()) fill(holder, draw((width = room())));
  });
  return holder;
}

/**
 * Milliseconds and minutes share one picture, so each interval is as wide as the logarithm of its length.
 * @type {(times: number[], left: number, right: number) => (time: number) => number}
 */
function timeScale(times, left, right) {
  const sorted = [...new Set(times)].sort((a, b) => a - b);
  let total = 0;
  const offsets = sorted.map((time, index) => (total += index && 1 + Math.log10(1 + (time - sorted[index - 1]) / 1e3)));
  return (time) => left + ((right - left) * offsets[sorted.indexOf(time)]) / (total || 1);
}

/**
 * Puts an extent in the first row of a lane that has room for it.
 * @type {(lane: Lane, from: number, to: number) => number}
 */
function place(lane, from, to) {
  /** @type {(row: Extent[]) => boolean} */
  const isFree = (row) => row.every(([left, right]) => to + 6 <= left || right + 6 <= from);
  if (!lane.rows.some(isFree)) lane.rows.push([]);
  const index = lane.rows.findIndex(isFree);
  lane.rows[index].push([from, to]);
  return index;
}

/** @type {(text: string) => number} */
const textWidth = (text) => printable(text).length * CHART.letter;

/** @type {(call: Call, story: Story) => string} */
function barLabel(call, { finding, faulty }) {
  const name = shortened(call.tool ?? call.method, 28);
  const outcome = call.outcome === "ok" ? "" : ` (${call.outcome})`;
  return `${faulty.has(call) ? `${SIGNS[finding.level]} ` : ""}${name}${outcome}`;
}

/** @type {(story: Story, room: number) => Layout} */
function layOut(story, room) {
  const { calls } = story;
  /** @type {Map<Party["id"], Lane>} */
  const lanes = new Map();
  /** @type {(end: End) => Lane} */
  const laneOf = (end) => {
    const owner = party(end);
    return entry(lanes, owner.id, () => ({ ...owner, rows: [], shade: lanes.size % 2 ? "plain" : "shaded", top: 0, height: 0 }));
  };
  // Callers go above those that they call.
  const receivers = new Set(calls.map((call) => party(call.receiver).id));
  for (const call of calls) if (!receivers.has(party(call.sender).id)) laneOf(call.sender);
  for (const call of calls) laneOf(call.sender);
  for (const call of calls) laneOf(call.receiver).role ??= `${call.protocol.toUpperCase()} ${call.isToServer ? "server" : "client"}`;

  const x = timeScale(calls.flatMap((call) => [call.start, call.end]), CHART.gutter + 14, room - CHART.labels);
  const sessions = [...new Set(calls.map((call) => call.session))].filter((name) => name !== null).map((name) => {
    const members = calls.filter((call) => call.session === name);
    const opener = members.find((call) => call.role === "opener");
    const label = opener?.trace ? `${name}, opened in ${traceLook(opener.trace).letter}` : name;
    const [lane, left] = [laneOf(members[0].receiver), x(members[0].start)];
    const right = Math.max(left + 22, ...members.map((call) => x(call.end)));
    return { lane, label, opener, left, right, row: place(lane, left, Math.max(right, left + textWidth(label) + 8)) };
  });
  const bars = calls.map((call) => {
    const [lane, left, label] = [laneOf(call.receiver), x(call.start), barLabel(call, story)];
    const letterWidth = 13 + textWidth(traceLook(call.trace).letter);
    const right = Math.max(left + letterWidth, x(call.end));
    const isInside = left + letterWidth + textWidth(label) + 8 <= right;
    const labelLeft = (isInside ? left + letterWidth : right) + 7;
    const row = place(lane, left, isInside ? right : labelLeft + textWidth(label));
    return { call, lane, from: laneOf(call.sender), left, right, label, labelLeft, letterWidth, row };
  });

  let height = CHART.axis;
  for (const lane of lanes.values()) {
    lane.top = height;
    lane.height = Math.max(1.15, lane.rows.length) * CHART.row + 2 * CHART.padding;
    height += lane.height;
  }
  const width = Math.max(room, ...bars.map((bar) => bar.labelLeft + textWidth(bar.label) + 6), ...sessions.map((it) => it.left + textWidth(it.label) + 8));
  return { lanes: [...lanes.values()], sessions, bars, width, height };
}

/** @type {(placed: Placed) => number} */
const rowTop = ({ lane, row }) => lane.top + CHART.padding + row * CHART.row + (CHART.row - CHART.bar) / 2;

/**
 * Hides the arrows that pass behind a label.
 * @type {(lane: Lane, x: number, y: number, text: string) => SVGElement}
 */
const backing = (lane, x, y, text) => svg("rect", { class: lane.shade, x, y: y - 11, width: textWidth(text), height: 14 });

/** @type {(lane: Lane, width: number) => SVGElement} */
function drawLane(lane, width) {
  const middle = lane.top + lane.height / 2;
  return svg("g", { class: "lane" },
    svg("rect", { class: lane.shade, x: 0, y: lane.top, width, height: lane.height }),
    svg("text", { class: "name", x: 10, y: middle - 2 }, shortened(lane.name, 22), svg("title", {}, lane.name)),
    svg("text", { class: "faint", x: 10, y: middle + 12 }, `${lane.role ?? "client"}, ${lane.detail}`));
}

/** @type {(layout: Layout) => Child} */
function drawTicks({ bars, height }) {
  const origin = bars[0].call.start;
  let free = 0;
  return bars.map(({ call, left }) => {
    if (left < free) return null;
    const label = call.start === origin ? "0" : `+${duration(call.start - origin)}`;
    free = left + textWidth(label) + 14;
    return svg("g", {},
      svg("line", { class: "tick", x1: left, x2: left, y1: 8, y2: height }),
      svg("text", { class: "faint", x: left + 4, y: 18 }, label));
  });
}

/** @type {(session: Session) => SVGElement} */
function drawSession(session) {
  const { left, right, label, opener } = session;
  const y = rowTop(session) + CHART.bar - 2;
  return svg("g", { class: `session ${traceLook(opener?.trace).colour}` },
    svg("path", { d: `M${left} ${y + 4}v-4H${right}v4` }),
    backing(session.lane, left + 6, y - 5, label),
    svg("text", { class: "faint", x: left + 6, y: y - 5 }, label));
}

/**
 * From the request that the sender was serving, if that is pictured, to the call.
 * @type {(bar: Bar, bars: Bar[], isFaulty: boolean) => Child}
 */
function drawArrow(bar, bars, isFaulty) {
  const { call, from, lane, left } = bar;
  if (from === lane) return null;
  const sign = from.top < lane.top ? 1 : -1;
  const served = bars.findLast((it) => it.lane === from && it.call.start <= call.start && call.start <= it.call.end);
  const start = served ? rowTop(served) + (sign > 0 ? CHART.bar : 0) : from.top + from.height / 2;
  const end = rowTop(bar) + (sign > 0 ? 0 : CHART.bar);
  return svg("g", { class: `arrow ${traceLook(call.trace).colour}${isFaulty ? " faulty" : ""}` },
    svg("line", { x1: left + 1, x2: left + 1, y1: start, y2: end }),
    svg("circle", { cx: left + 1, cy: start, r: 3 }),
    svg("path", { d: `M${left + 1} ${end}l-4 ${-7 * sign}h8z` }));
}

/**
 * A task outlives the request that began it.
 * @type {(bar: Bar, bars: Bar[]) => Child}
 */
function drawTask(bar, bars) {
  const { call, right, labelLeft, label } = bar;
  const next = bars.find((it) => it.call.task === call.task && it.left > right);
  if (!isTurn(call) || !next) return null;
  const [from, y] = [Math.max(right, labelLeft + textWidth(label)), rowTop(bar) + CHART.bar / 2];
  return from < next.left && svg("line", { class: `task ${traceLook(call.trace).colour}`, x1: from, x2: next.left, y1: y, y2: y });
}

/** @type {(bar: Bar, isFaulty: boolean) => SVGElement} */
function drawBar(bar, isFaulty) {
  const { call, left, right, label, labelLeft, letterWidth } = bar;
  const { letter, colour } = traceLook(call.trace);
  const box = { x: left, y: rowTop(bar), height: CHART.bar, rx: isTurn(call) ? CHART.bar / 2 : 2 };
  const details = [
    `call-${call.key}: ${callName(call)}`, duration(call.end - call.start),
    call.task !== null && `task ${call.task}`, call.traceparent ?? "no context",
  ];
  return svg("g", { class: `bar ${colour}${isFaulty ? " faulty" : ""}`, "data-call": call.key },
    svg("title", {}, details.filter(Boolean).join(" · ")),
    svg("rect", { ...box, class: "extent", width: right - left }),
    svg("rect", { ...box, class: "head", width: letterWidth }),
    isFaulty && svg("rect", { ...box, class: "frame", x: left - 2, y: box.y - 2, width: right - left + 4, height: CHART.bar + 4 }),
    svg("text", { class: "letter", x: left + letterWidth / 2, y: box.y + 13 }, letter),
    labelLeft > right && backing(bar.lane, labelLeft, box.y + 13, label),
    svg("text", { class: "label", x: labelLeft, y: box.y + 13 }, label));
}

/** @type {(story: Story, room: number) => HTMLElement} */
function timeline(story, room) {
  const layout = layOut(story, room);
  const { lanes, sessions, bars, width, height } = layout;
  /** @type {(bar: Bar) => boolean} */
  const isFaulty = (bar) => story.faulty.has(bar.call);
  const description = `Timeline of ${counted(bars.length, "call")} between ${lanes.map((lane) => lane.name).join(", ")}`;
  const chart = svg("svg", { class: "timeline", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": description },
    lanes.map((lane) => drawLane(lane, width)),
    drawTicks(layout),
    bars.map((bar) => drawArrow(bar, bars, isFaulty(bar))),
    bars.map((bar) => drawTask(bar, bars)),
    sessions.map(drawSession),
    bars.map((bar) => drawBar(bar, isFaulty(bar))));
  const { level, total, unit } = story.finding;
  const extent = unit === "call" && story.faulty.size < total ? `, ${story.faulty.size} of ${number(total)} shown` : "";
  return html("figure", {},
    html("div", { class: "scroll" }, chart),
    html("figcaption", {},
      `Letters are traces, rounded bars are turns of tasks, and ${SIGNS[level]} marks this finding's calls${extent}. `,
      "Time is in order, and not to scale."));
}
