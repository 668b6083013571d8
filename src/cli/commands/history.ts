import type { Command } from 'commander';
import { addAnchorsCommand } from './history-anchors.ts';
import { addExportCommand } from './history-export.ts';
import { addGetCommand } from './history-get.ts';
import { addImportCommand } from './history-import.ts';
import { addSeedCommand } from './history-seed.ts';

export function addHistoryCommands(program: Command): void {
  const history = program.command('history').description('verified Ethereum blocks and receipts');
  addGetCommand(history);
  addExportCommand(history);
  addImportCommand(history);
  addAnchorsCommand(history);
  addSeedCommand(history);
}
