// The main paths through the page, in Debian's Firefox.
import { describe } from "node:test";

import { describeMainPaths } from "./paths.js";
import { useBrowser } from "./suite.js";

const browser = useBrowser("firefox");

describe("in Firefox, the page", () => describeMainPaths(browser));
