// The transports that can carry data in place of TCP, which is always there because it carries the control
// messages. A row gives the word for TUTTI_TRANSPORT, and the namespace that defines the two functions which
// net/transport.hpp declares. The list is in this layer so that the settings can read it.
#pragma once

#define TUTTI_FOR_EACH_TRANSPORT(ROW) ROW(fabric, ofi)
