// What the tests of the console share.

import { writeFile } from "node:fs/promises";
import { folder } from "../programs.js";

export const MARKUP = "<img src=x onerror=\"alert('x')\">";
export const SECRET = "sk_live_0123456789abcdef";
export const RULES = `rules:
  - name: api
    key: header:x-api-key
    limit: [20/d, 10000/month]
    plans: {free: [5/d, 10000/month], pro: [500/d, 90000/month]}
  - name: user
    match: none
    limit: [20/d, 10000/month]
    plans: {pro: [200/d, 90000/month], yearly: 50000/year}
  - {name: address, limit: {rate: 5/d, burst: 7}, on_store_failure: deny}
`;

export async function rulesFile(t, rules = RULES) {
  const file = `${await folder(t)}/rules.yaml`;
  await writeFile(file, rules);
  return file;
}

export async function post(url, route, body, times = 1) {
  const options = {
    method: "POST",
    headers: { Authorization: "Bearer admin" },
    body: JSON.stringify(body),
  };
  let answer;
  while (times--)
    answer = await (await fetch(`${url}/v1/${route}`, options)).json();
  return answer;
}

export async function logIn(page, token) {
  await page.fill("[name=token]", token);
  await page.keyboard.press("Enter");
}

export async function lookUp(page, rule, key) {
  await page.selectOption("#lookup select", rule);
  await page.fill("#parts input", key);
  await page.keyboard.press("Enter");
}
