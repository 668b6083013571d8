import { db } from 'ponder:api';
import { tick } from 'ponder:schema';
import { Hono } from 'hono';

export default new Hono()
  .get('/count', async (context) => context.json(await db.$count(tick)))
  .get('/ticks', async (context) => context.json((await db.select().from(tick)).map(({ id }) => id)));
