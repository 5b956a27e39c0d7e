// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Draws what charts.py has put into the page, with Chart.js.
"use strict";

const data = JSON.parse(document.getElementById("chart-data").textContent);
// These can be told apart by readers who are colour-blind. Red is kept for the marks.
const colours = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#8c6d31", "#7f7f7f", "#6a3d9a"];
const style = getComputedStyle(document.documentElement);
const markColour = style.getPropertyValue("--bad");

function withUnit(value, unit) {
  const prefixes = unit === "%" ? [""] : ["", "k", "M", "G", "T"];
  let power = 0;
  for (; value >= 999.5 && power < prefixes.length - 1; power++) value /= 1000;
  return `${Number(value.toPrecision(3))} ${prefixes[power]}${unit}`;
}

// A label is left out where it would cover the one before.
const marks = {
  id: "marks",
  afterDatasetsDraw({ ctx, chartArea, scales }) {
    let freeFrom = -Infinity;
    ctx.save();
    ctx.strokeStyle = ctx.fillStyle = markColour;
    ctx.font = "11px system-ui, sans-serif";
    for (const mark of data.marks) {
      const x = scales.x.getPixelForValue(mark.time);
      const width = ctx.measureText(mark.label).width;
      const left = Math.min(x, chartArea.right - width);
      ctx.beginPath();
      ctx.moveTo(x, chartArea.top - 3);
      ctx.lineTo(x, chartArea.bottom);
      ctx.stroke();
      if (left < freeFrom) continue;
      ctx.fillText(mark.label, left, chartArea.top - 6);
      freeFrom = left + width + 8;
    }
    ctx.restore();
  },
};

function draw(canvas, chart) {
  const datasets = chart.lines.map((line) => ({
    label: line.label,
    data: line.values.map((y, index) => ({ x: data.times[index], y })),
    borderColor: colours[line.colour % colours.length],
    backgroundColor: line.dashed ? "transparent" : colours[line.colour % colours.length],
    borderDash: line.dashed ? [4, 3] : [],
    borderWidth: 1.5,
    pointRadius: 0,
  }));
  const tooltip = {
    title: ([item]) => `${item.parsed.x.toFixed(3)} s`,
    label: (item) => `${item.dataset.label}: ${withUnit(item.parsed.y, chart.unit)}`,
  };
  new Chart(canvas, {
    type: "line",
    data: { datasets },
    plugins: [marks],
    options: {
      animation: false,
      parsing: false,
      maintainAspectRatio: false,
      layout: { padding: { top: data.marks.length ? 20 : 4 } },
      interaction: { mode: "index", intersect: false },
      plugins: { legend: { position: "bottom", labels: { boxWidth: 12 } }, tooltip: { callbacks: tooltip } },
      scales: {
        x: {
          type: "linear",
          min: 0,
          max: data.times.at(-1),
          ticks: { includeBounds: false, maxRotation: 0, callback: (time) => `${Number(time.toFixed(4))} s` },
        },
        y: {
          beginAtZero: true,
          // All charts have one width of axis, so that the same time is at the same place in each.
          afterFit: (axis) => { axis.width = 76; },
          ticks: { maxTicksLimit: 5, callback: (value) => withUnit(value, chart.unit) },
        },
      },
    },
  });
}

Chart.defaults.color = style.getPropertyValue("--faint");
Chart.defaults.borderColor = style.getPropertyValue("--rule");
document.querySelectorAll("canvas").forEach((canvas, index) => draw(canvas, data.charts[index]));
