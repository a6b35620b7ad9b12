// Two servers with no store. It prints the status of a request to the first.

import { clientOf } from "../rig.mjs";
import { FRAMEWORKS } from "../servers.mjs";

const { FRAMEWORK, FORWARDED } = process.env;
const headers = FORWARDED ? { "x-forwarded-for": FORWARDED } : {};
const endings = [];
const statuses = [];
for (const limit of ["1/d", "9/d"]) {
  const get = await clientOf(
    { after: (end) => endings.push(end) },
    FRAMEWORKS[FRAMEWORK]({ limit }),
  );
  statuses.push((await get("/", headers)).status);
}
console.log(statuses[0]);
endings.forEach((end) => end());
