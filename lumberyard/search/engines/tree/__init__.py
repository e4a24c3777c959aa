"""The engines that use the iSAX trees."""
