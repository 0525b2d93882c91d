/**
 * A character that a screen obeys or hides, though a model reads it. A joiner or variation selector is let through
 * where scripts and emoji need one, but not a run of them, which could spell out words. For `replace`.
 */
export const UNSEEN = /[\p{Cc}\p{DI}\p{Zl}\p{Zp}\ufff9-\ufffb](?<!\P{DI}\p{VS}|\P{DI}\p{VS}?\p{Join_Control})/gu;
