package guest

import (
	"bytes"
	"encoding/binary"
	"net"
	"slices"
)

// The layout of a DHCP message, from RFC 2131.
const (
	bootRequest, bootReply = 1, 2

	atClientAddress = 12
	atYourAddress   = 16
	atMAC           = 28
	atCookie        = 236
	atOptions       = 240
	cookie          = "\x63\x82\x53\x63"
)

// Its options and message types, from RFC 2132.
const (
	optionPad, optionEnd = 0, 255

	optionNetmask   = 1
	optionRouter    = 3
	optionRequested = 50
	optionLeaseTime = 51
	optionType      = 53
	optionServer    = 54

	discover, offer, request, ack, nak = 1, 2, 3, 5, 6
)

// A lease lasts longer than any lab, so a guest asks again only when it boots.
const leaseSeconds = 7 * 24 * 3600

// serve answers DHCP clients until conn is closed.
func (l *leases) serve(conn net.PacketConn) {
	everyClient := &net.UDPAddr{IP: net.IPv4bcast, Port: 68}
	message := make([]byte, 1500)
	for {
		n, _, err := conn.ReadFrom(message)
		if err != nil {
			return
		}
		if reply := l.answer(message[:n]); reply != nil {
			_, _ = conn.WriteTo(reply, everyClient) // a client that hears nothing asks again
		}
	}
}

// answer returns nil for a message that gets no reply.
func (l *leases) answer(message []byte) []byte {
	if len(message) < atOptions || message[0] != bootRequest || string(message[atCookie:atOptions]) != cookie {
		return nil
	}
	options := parseOptions(message[atOptions:])
	discovering := bytes.Equal(options[optionType], []byte{discover})
	if !discovering && !bytes.Equal(options[optionType], []byte{request}) {
		return nil
	}
	address, ok := l.lease(message[atMAC : atMAC+6])
	if !ok {
		return nil
	}
	wanted, ok := options[optionRequested]
	if !ok {
		wanted = message[atClientAddress:atYourAddress]
	}

	reply := slices.Clone(message[:atOptions])
	reply[0] = bootReply
	add := func(option byte, value ...byte) { reply = append(append(reply, option, byte(len(value))), value...) }
	add(optionServer, l.server.Addr().AsSlice()...)
	switch {
	case discovering:
		add(optionType, offer)
	case bytes.Equal(wanted, address.AsSlice()):
		add(optionType, ack)
	default:
		add(optionType, nak)
		return append(reply, optionEnd)
	}
	copy(reply[atYourAddress:], address.AsSlice())
	add(optionLeaseTime, binary.BigEndian.AppendUint32(nil, leaseSeconds)...)
	add(optionNetmask, net.CIDRMask(l.server.Bits(), 32)...)
	if l.Router.IsValid() {
		add(optionRouter, l.Router.AsSlice()...)
	}
	return append(reply, optionEnd)
}

func parseOptions(data []byte) map[byte][]byte {
	options := map[byte][]byte{}
	for len(data) >= 2 && data[0] != optionEnd {
		if data[0] == optionPad {
			data = data[1:]
			continue
		}
		end := min(2+int(data[1]), len(data))
		options[data[0]], data = data[2:end], data[end:]
	}
	return options
}
