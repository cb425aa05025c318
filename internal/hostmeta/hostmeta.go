// Package hostmeta reads what an agent host adds to a request's _meta: the
// hidden context and the idempotency key. Values are checked JSON, or nil.
package hostmeta

import (
	"encoding/json"

	"github.com/callstead/callstead/internal/rawjson"
	"github.com/callstead/callstead/mcp"
)

// Keys of _meta.
const (
	Context        = "callstead/context"
	ZapContext     = "zap_context"
	IdempotencyKey = "callstead/idempotencyKey"
)

// Hidden returns the canonical hidden context, or nil if it is empty, given the
// values of [Context] and [ZapContext]. Where both have a member, the first wins.
func Hidden(context, zap []byte) (json.RawMessage, error) {
	switch {
	case rawjson.Absent(context) && rawjson.Absent(zap):
		return nil, nil
	case !rawjson.Absent(context) && !rawjson.IsObject(context):
		return nil, mustBe(Context, "an object", context)
	case !rawjson.Absent(zap) && !rawjson.IsObject(zap):
		return nil, mustBe(ZapContext, "an object", zap)
	}
	members := membersOf(zap, context)
	delete(members, "__zap_context_type__")
	delete(members, "__zap_context_version__")
	return canonical(members), nil
}

// Fix lays the members that a credential fixes over a result of [Hidden].
func Fix(hidden, fixed json.RawMessage) json.RawMessage {
	if fixed == nil {
		return hidden
	}
	return canonical(membersOf(hidden, fixed))
}

// Key returns the idempotency key, or "" for none, given the value of [IdempotencyKey].
func Key(value []byte) (string, error) {
	if rawjson.IsNumber(value) {
		return string(value), nil
	}
	key := rawjson.String(value)
	if key == "" && !rawjson.Absent(value) {
		return "", mustBe(IdempotencyKey, "a string that is not empty", value)
	}
	return key, nil
}

func membersOf(objects ...[]byte) map[string][]byte {
	members := map[string][]byte{}
	for _, object := range objects {
		for name, value := range rawjson.Members(object) {
			members[string(name)] = value
		}
	}
	return members
}

func canonical(members map[string][]byte) json.RawMessage {
	if len(members) == 0 {
		return nil
	}
	object := []byte{'{'}
	for name, value := range members {
		object = rawjson.AppendMember(object, name, value)
	}
	return rawjson.Canonical(append(object, '}'))
}

func mustBe(key, want string, got []byte) error {
	return mcp.Errorf(mcp.CodeInvalidParams, "params._meta[%s] must be %s, not %.60s", key, want, got)
}
