"""What Baryon packs by itself has the bytes that os-ken would give."""

import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from os_ken.ofproto import nicira_ext
from os_ken.ofproto import ofproto_v1_5 as ofp
from os_ken.ofproto import ofproto_v1_5_parser as parser

from controller.pipeline import actions as a
from controller.pipeline import tables as t
from controller.pipeline.fields import FIELDS, Masked
from controller.pipeline.flow import Flow, Match
from controller.pipeline.table import TABLES
from controller.southbound.openflow import messages
from controller.southbound.openflow.encoder import MATCH_OFFSET, encode_actions, encode_key, in_our_order
from controller.southbound.openflow.extensions import PROTOCOL

quick = settings(derandomize=True, deadline=None, database=None, max_examples=20)
thorough = settings(quick, max_examples=80)


def numbers(bits):
    return st.integers(0, (1 << bits) - 1)


def masked_values(field):
    masks = st.just((1 << field.bits) - 1) | st.integers(1, (1 << field.bits) - 1)
    return st.builds(lambda value, mask: Masked(value & mask, mask), numbers(field.bits), masks)


# An action can write `in_port` under another name, which no match uses.
MATCHED = [field for field in FIELDS.values() if field.name != "arrival_port"]
tables = st.sampled_from(list(TABLES.values()))
matches = st.lists(st.sampled_from(MATCHED), unique=True, max_size=8).flatmap(
    lambda fields: st.fixed_dictionaries({field.name: masked_values(field) for field in fields})
)


def for_os_ken(oxm, value, mask):
    kind = ofp.oxm_get_field_info_by_name(oxm)[1]
    value_text, mask_text = (kind.to_user(number.to_bytes(kind.size)) for number in (value, mask))
    return value_text if mask == (1 << 8 * kind.size) - 1 else (value_text, mask_text)


def os_ken_match(values):
    """Open vSwitch knows a match on a 128-bit register only as two of 64 bits."""
    wire = {}
    for name, masked in values.items():
        field = FIELDS[name]
        value, mask = (number << field.offset for number in masked)
        parts = {field.oxm: (value, mask)}
        if field.oxm.startswith("xxreg"):
            halves = zip(divmod(value, 1 << 64), divmod(mask, 1 << 64), strict=True)
            parts = {f"xreg{2 * int(field.oxm[-1]) + half}": part for half, part in enumerate(halves)}
        for oxm, part in parts.items():
            wire[oxm] = [old | new for old, new in zip(wire.get(oxm, (0, 0)), part, strict=True)]
    return parser.OFPMatch(**{oxm: for_os_ken(oxm, *part) for oxm, part in wire.items() if part[1]})


def serialized(thing):
    buffer = bytearray()
    thing.serialize(buffer, 0)
    return bytes(buffer)


def os_ken_set(field, value):
    mask = (1 << field.bits) - 1 << field.offset
    return parser.OFPActionSetField(**{field.oxm: for_os_ken(field.oxm, value << field.offset, mask)})


@pytest.mark.parametrize("field", MATCHED, ids=repr)
@settings(quick, max_examples=8)
@given(data=st.data())
def test_each_field_is_matched_and_set_as_os_ken_does(field, data):
    masked = data.draw(masked_values(field))
    values = {field.name: masked}

    assert encode_key(Flow(t.CLASSIFY, Match(**values)))[MATCH_OFFSET:] == serialized(os_ken_match(values))
    assert encode_actions([a.Set(field, masked.value)]) == serialized(os_ken_set(field, masked.value))


@thorough
@given(tables, numbers(16), matches)
def test_a_match_is_os_kens_but_for_the_order_of_its_fields(table, priority, values):
    theirs = struct.pack("!BH", table.number, priority) + serialized(os_ken_match(values))
    assert encode_key(Flow(table, Match(**values), priority=priority)) == in_our_order(theirs)


addresses = st.ip_addresses(v=4).map(str)
nats = (
    st.builds(a.Nat)
    | st.builds(a.Nat, source=addresses)
    | st.builds(a.Nat, destination=addresses, port=st.none() | st.integers(1, 65535))
)
zone_fields = [field for field in FIELDS.values() if field.is_register and field.bits == 16]


@thorough
@given(
    zone=numbers(16) | st.sampled_from(zone_fields),
    table=st.none() | tables,
    commit=st.booleans(),
    nat=st.none() | nats,
    mark=st.none() | numbers(32),
)
def test_os_ken_reads_back_what_is_nested_in_a_tracking_action(zone, table, commit, nat, mark):
    """It cannot write this itself, since it leaves out the padding of a nested action."""
    encoded = encode_actions([a.Ct(zone, table, commit, nat, mark)])
    read = parser.OFPAction.parser(encoded, 0)

    assert (read.len, read.flags, read.recirc_table) == (
        len(encoded),
        commit,
        table.number if table else 0xFF,
    )
    if isinstance(zone, int):
        assert (read.zone_src or None, read.zone_ofs_nbits) == (None, zone)
    else:
        assert (read.zone_src, nicira_ext.ofs_nbits(zone.offset, zone.offset + 15)) == (
            zone.oxm,
            read.zone_ofs_nbits,
        )
    inside = list(read.actions)
    if nat:
        theirs = inside.pop(0)
        assert theirs.flags == bool(nat.source) + 2 * bool(nat.destination)
        address = "" if nat == a.NULL_SNAT else nat.source or nat.destination
        assert (theirs.range_ipv4_min, theirs.range_proto_min) == (address, nat.port)
    assert [(each.key, each.value) for each in inside] == ([] if mark is None else [("ct_mark", mark)])


# Each action with os-ken's own form of it.
actions = st.one_of(
    numbers(32).map(lambda port: (a.Output(port), parser.OFPActionOutput(port, 0))),
    tables.map(lambda table: (a.Resubmit(table), parser.NXActionResubmitTable(table_id=table.number))),
    st.sampled_from(MATCHED).map(lambda field: (a.Set(field, 1), os_ken_set(field, 1))),
    st.just((a.PopVlan(), parser.OFPActionPopVlan())),
)


@thorough
@given(
    xid=numbers(32),
    command=st.sampled_from([ofp.OFPFC_ADD, ofp.OFPFC_DELETE_STRICT]),
    table=tables,
    priority=numbers(16),
    cookie=numbers(64),
    field=st.sampled_from(MATCHED),
    pairs=st.lists(actions, max_size=5),
)
def test_a_bundled_flow_mod_is_os_kens(xid, command, table, priority, cookie, field, pairs):
    values = {field.name: Masked(1, (1 << field.bits) - 1)}
    applied = [parser.OFPInstructionActions(ofp.OFPIT_APPLY_ACTIONS, [theirs for _, theirs in pairs])]
    flow_mod = parser.OFPFlowMod(
        PROTOCOL,
        cookie=cookie,
        table_id=table.number,
        command=command,
        priority=priority,
        out_port=ofp.OFPP_ANY,
        out_group=ofp.OFPG_ANY,
        match=os_ken_match(values),
        instructions=applied if pairs else [],
    )
    theirs = parser.OFPBundleAddMsg(PROTOCOL, messages.BUNDLE_ID, messages.BUNDLE_FLAGS, flow_mod, [])

    key = encode_key(Flow(table, Match(**values), priority=priority))
    ours = messages.bundled_flow_mod(xid, command, key, cookie, encode_actions(each for each, _ in pairs))
    assert ours == messages.serialize(theirs, xid)


def test_what_fits_is_what_a_message_can_hold():
    key = encode_key(Flow(t.CLASSIFY, Match(in_port=1)))
    longest = next(size for size in range(1 << 16, 0, -8) if len(key) + size <= messages.ROOM_FOR_A_FLOW)

    assert len(messages.bundled_flow_mod(1, ofp.OFPFC_ADD, key, 0, bytes(longest))) < 1 << 16
    with pytest.raises(struct.error):
        messages.bundled_flow_mod(1, ofp.OFPFC_ADD, key, 0, bytes(longest + 8))
