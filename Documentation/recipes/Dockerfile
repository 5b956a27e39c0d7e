# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
FROM my-image
ADD provider.tar /
