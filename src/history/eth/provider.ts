import type { Abortable } from '../../base/async/abort.ts';
import { messageOf } from '../../base/errors.ts';
import { RawJson } from '../../net/raw-json.ts';
import { asRpcError, RpcCode, RpcError } from '../../net/rpc-error.ts';
import type { EthMethodName, EthParams, EthResult } from './method-types.ts';
import type { EthMethod } from './methods.ts';

/** EIP-1193's `request`. There are no events: history does not change, and neither does the node's chain. */
export interface EthProvider {
  /** Rejects with an error that has JSON-RPC's numeric `code`, or with the signal's reason. */
  request<Method extends EthMethodName | (string & {}), const Params extends EthParams<Method>>(
    call: { readonly method: Method; readonly params?: Params },
    options?: Abortable,
  ): Promise<EthResult<Method, Params>>;
}

export function createProvider(methods: () => Promise<ReadonlyMap<string, EthMethod>>): EthProvider {
  return {
    async request(call, options) {
      const { method: name, params } = Object(call) as Record<string, unknown>;
      const signal = options?.signal;
      try {
        if (typeof name !== 'string') throw new RpcError(RpcCode.invalidRequest, 'a call needs a method');
        const method = (await methods()).get(name);
        if (!method) throw new RpcError(RpcCode.methodNotFound, `there is no method ${name}`);
        const list = params ?? [];
        if (!Array.isArray(list)) throw new RpcError(RpcCode.invalidParams, 'params must be an array');
        const result = await method(list, signal);
        return result instanceof RawJson ? JSON.parse(result.text) : result;
      } catch (error) {
        signal?.throwIfAborted();
        throw (
          asRpcError(error) ??
          Object.assign(new RpcError(RpcCode.internal, messageOf(error)), { cause: error })
        );
      }
    },
  };
}
