import { render } from "preact";
import { App } from "./shell/app.tsx";
import { restoreTheme } from "./shell/theme.ts";

restoreTheme();
render(<App />, document.body);
