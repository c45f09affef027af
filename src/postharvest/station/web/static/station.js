// Keeps the parts of a page marked data-live fresh, and sends forms marked data-api to the JSON API.
"use strict";

const byId = (id) => document.getElementById(id);
let latestRefresh = 0;

async function refresh() {
  const mine = ++latestRefresh;
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout?.(10000) });
    if (response.redirected) return location.assign(response.url);
    if (!response.ok) throw new Error(response.statusText);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (mine !== latestRefresh) return;
    for (const part of document.querySelectorAll("[data-live]")) {
      const fresh = page.getElementById(part.id);
      if (!fresh) continue;
      // A part with forms carries a key, and is replaced only when that changes, so that typing is not lost.
      const changed = part.dataset.live ? part.dataset.live !== fresh.dataset.live : !part.isEqualNode(fresh);
      if (changed) part.replaceWith(fresh);
    }
    byId("offline").hidden = true;
  } catch {
    byId("offline").hidden = false;
  }
}

async function keepFresh() {
  if (!document.hidden) await refresh();
  setTimeout(keepFresh, 1000 * document.body.dataset.refresh);
}

function requestFor(form) {
  if (form.enctype === "multipart/form-data") return { method: "POST", body: new FormData(form) };
  const fields = Object.fromEntries([...new FormData(form)].filter(([, value]) => value !== ""));
  const body = JSON.stringify({ ...JSON.parse(form.dataset.body ?? "{}"), ...fields });
  return { method: "POST", body, headers: { "Content-Type": "application/json" } };
}

const show = {
  leaf(answer, box) {
    box.querySelector("strong").textContent = answer.text;
    box.querySelector("span").textContent = answer.notes.join("; ");
    box.className = `card edge ${answer.retake ? "warning" : "fine"}`;
  },
  key(answer, box) {
    box.querySelector("code").textContent = answer.link ?? answer.key;
    box.querySelector(".qr").innerHTML = answer.qr ?? "";  // drawn by the station; it holds no typed text
  },
};

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.dataset.api) return;
  event.preventDefault();
  if (form.dataset.confirm && !confirm(form.dataset.confirm)) return;
  const button = form.querySelector("button"), refusal = byId("refusal"), box = byId("answer");
  button.disabled = refusal.hidden = true;
  if (form.dataset.show) box.hidden = true;
  try {
    const response = await fetch(form.dataset.api, requestFor(form));
    const answer = response.status === 204 ? {} : await response.json();
    if (!response.ok) {
      refusal.textContent = answer.detail;
      refusal.hidden = false;
    } else if (form.dataset.show) {
      show[form.dataset.show](answer, box);
      box.hidden = false;
      box.scrollIntoView({ block: "nearest" });
    } else {
      form.reset();
      form.closest("details")?.removeAttribute("open");
    }
  } catch {
    refusal.textContent = refusal.dataset.unsent;
    refusal.hidden = false;
  }
  button.disabled = false;
  await refresh();
});

document.addEventListener("click", (event) => {
  if (event.target.matches("[data-print]")) print();
  if (event.target.id === "refusal") event.target.hidden = true;
});

if (document.querySelector("[data-live]")) {
  setTimeout(keepFresh, 1000 * document.body.dataset.refresh);
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
}
