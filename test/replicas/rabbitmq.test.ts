import { siteSuiteOn } from "./behaviour-on.ts";

siteSuiteOn("rabbitmq");
