import type { Setting } from './definition.ts';
import { EXPORT } from './export.ts';
import { GENERAL } from './general.ts';
import { PORTAL } from './portal.ts';
import { RELAY, ROUTE } from './relay.ts';
import { SOURCES } from './sources.ts';

export const SETTINGS: readonly Setting[] = [GENERAL, PORTAL, SOURCES, EXPORT, RELAY, ROUTE].flatMap(
  Object.values,
);
