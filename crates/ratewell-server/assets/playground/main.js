// Shows the view that the address names, or asks for the token first.

import { linkTo, readAddress, viewInAddress, writeAddress } from "./address.js";
import { forgetToken, lacksToken, needsToken, setToken } from "./api.js";
import { showComparison } from "./compare.js";
import { byId, field, formById, showProblem } from "./dom.js";
import { showLimit } from "./try.js";
import { showRules } from "./watch.js";

const views = new Map([
  ["try", showLimit],
  ["compare", showComparison],
  ["watch", showRules],
]);
const login = formById("login");

function route() {
  const wanted = views.has(viewInAddress()) ? viewInAddress() : "try";
  readAddress(wanted);
  document.title = `${linkTo(wanted).textContent} · Ratewell`;
  showProblem();
  login.hidden = !lacksToken();
  byId("log-out").hidden = !needsToken() || lacksToken();
  if (!login.hidden) field(login, "token").focus();
  for (const [name, show] of views) {
    linkTo(name).ariaCurrent = name === wanted ? "page" : null;
    const view = byId(`${name}-view`);
    view.hidden = name !== wanted || lacksToken();
    if (!view.hidden) show().catch(showProblem);
  }
}

login.addEventListener("submit", () => {
  setToken(field(login, "token").value.trim());
  login.reset();
  route();
});
for (const name of views.keys())
  byId(`${name}-view`).addEventListener("input", () => writeAddress(name));
addEventListener("submit", (event) => event.preventDefault());
addEventListener("hashchange", route);
byId("log-out").addEventListener("click", forgetToken);
route();
