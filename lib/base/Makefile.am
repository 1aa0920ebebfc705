# SPDX-License-Identifier: LGPL-2.1-or-later

libbase_a_SOURCES = \
	lib/base/blob.c lib/base/blob.h \
	lib/base/bytes.h \
	lib/base/choice.c lib/base/choice.h \
	lib/base/clock.h \
	lib/base/error.c lib/base/error.h \
	lib/base/file.c lib/base/file.h \
	lib/base/guest-channel.c lib/base/guest-channel.h \
	lib/base/hook-protocol.h \
	lib/base/input.c lib/base/input.h \
	lib/base/json-file.c lib/base/json-file.h \
	lib/base/macro.h \
	lib/base/paths.h \
	lib/base/pattern.c lib/base/pattern.h \
	lib/base/program.c lib/base/program.h \
	lib/base/string-list.c lib/base/string-list.h \
	lib/base/text.c lib/base/text.h \
	lib/base/units.c lib/base/units.h \
	lib/base/uuid.c lib/base/uuid.h \
	lib/base/xml-scan.c lib/base/xml-scan.h \
	lib/base/xml.c lib/base/xml.h
