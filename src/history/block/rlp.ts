export { encodeInteger, encodeList, encodeString, RlpReader } from '../../base/rlp.ts';
